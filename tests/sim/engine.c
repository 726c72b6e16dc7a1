#include "tests/sim/engine.h"

#include <stdarg.h>

#define QUEUE_LIMIT 65536
#define MEMORY_LIMIT ((size_t)1 << 30)

int64_t sim_now;
struct process *running_process;
bool tracing;

static struct alarm *queue[QUEUE_LIMIT]; /* a heap, from 1 */
static size_t queued;
static uint64_t alarms_set, random_state, digest;
static char *memory;
static size_t memory_used;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "muster-sim: a run has used up its %s; look for a loop in its trace\n", what);
    abort();
}

void engine_begin(uint64_t seed)
{
    sim_now = 0;
    queued = memory_used = 0;
    alarms_set = digest = 0;
    random_state = seed;
    random_state = draw_bits();
}

static bool is_before(const struct alarm *a, const struct alarm *b)
{
    return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void put(struct alarm *alarm, size_t slot)
{
    queue[slot] = alarm;
    alarm->slot = slot;
}

static void sift(struct alarm *alarm, size_t slot)
{
    for (; slot > 1 && is_before(alarm, queue[slot / 2]); slot /= 2)
        put(queue[slot / 2], slot);
    for (size_t child; (child = 2 * slot) <= queued; slot = child) {
        child += child < queued && is_before(queue[child + 1], queue[child]);
        if (!is_before(queue[child], alarm))
            break;
        put(queue[child], slot);
    }
    put(alarm, slot);
}

struct alarm alarm_for(struct process *process, alarm_fn *function, void *arg)
{
    return (struct alarm){.function = function, .arg = arg, .process = process};
}

void alarm_set(struct alarm *alarm, int64_t delay)
{
    alarm->at = sim_now + MAX(delay, 0);
    alarm->order = alarms_set++;
    alarm->life = alarm->process ? alarm->process->life : 0;
    require(queued + 1 < QUEUE_LIMIT, "alarms");
    sift(alarm, alarm->slot ? alarm->slot : ++queued);
}

void alarm_set_within(struct alarm *alarm, int64_t delay)
{
    if (!alarm->slot || alarm->at > sim_now + delay)
        alarm_set(alarm, delay);
}

void alarm_stop(struct alarm *alarm)
{
    if (!alarm->slot)
        return;
    struct alarm *last = queue[queued--];
    if (last != alarm)
        sift(last, alarm->slot);
    alarm->slot = 0;
}

void after_in(struct process *process, int64_t delay, alarm_fn *function, void *arg)
{
    alarm_set(RUN_NEW(struct alarm, .function = function, .arg = arg, .process = process), delay);
}

void after(int64_t delay, alarm_fn *function, void *arg)
{
    after_in(NULL, delay, function, arg);
}

uint64_t engine_step(void)
{
    struct alarm *alarm = queue[1];
    struct process *process = alarm->process;
    alarm_stop(alarm);
    sim_now = MAX(sim_now, alarm->at);
    if (process && (!process->alive || process->life != alarm->life))
        return digest;
    if (process && process->frozen_until > sim_now) {
        alarm_set(alarm, process->frozen_until - sim_now);
        return digest;
    }
    running_process = process;
    alarm->function(alarm->arg);
    running_process = NULL;
    return digest = (digest ^ (uint64_t)sim_now) * UINT64_C(0x100000001b3);
}

void process_start(struct process *process)
{
    *process = (struct process){.alive = true, .life = process->life + 1};
}

void process_end(struct process *process)
{
    *process = (struct process){.life = process->life + 1};
}

bool process_responds(const struct process *process)
{
    return process->alive && process->frozen_until <= sim_now;
}

/* SplitMix64. */
uint64_t draw_bits(void)
{
    uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

int64_t draw(int64_t low, int64_t high)
{
    return low + (int64_t)(draw_bits() % (uint64_t)(high - low + 1));
}

bool chance(unsigned percent)
{
    return draw_bits() % 100 < percent;
}

void *run_alloc(size_t size)
{
    if (!memory)
        memory = must(malloc(MEMORY_LIMIT));
    char *block = memory + memory_used;
    memory_used += (size + 15) & ~(size_t)15;
    require(memory_used <= MEMORY_LIMIT, "memory");
    return memset(block, 0, size);
}

char *run_printf(const char *format, ...)
{
    static char text[1 << 18];
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    require(length < sizeof text, "room for one text");
    return memcpy(run_alloc(length + 1), text, length);
}

void trace_line(const char *who, const char *format, ...)
{
    printf("%9.3f %-12s ", (double)sim_now / USEC_PER_SEC, who);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}
