#include "hub/policy/warm.h"

#include <math.h>

#define DEPTHS 24
#define FEATURES 4
#define CELL_SETS 4096
#define CELL_WAYS 4
#define SAMPLE_LIMIT 4096
#define RISE_LIMIT 32768

#define AGE_STEP_USEC (15 * USEC_PER_SEC)
#define DECISION_GAP_USEC (300 * USEC_PER_SEC)
#define LONG_HORIZON 3 /* in boots; the short one is one boot */
#define MEMORY 2000    /* a cell's means are over about this many samples */
#define PRIOR 40       /* with this many samples, a cell counts as much as the coarser ones */

/* The price is of a node-second, in seconds of one job's wait. */
#define FIRST_PRICE 0.1 /* where jobs have one node each */
#define STEERING_RANGE 4.0
#define SETTLING_DAYS 5
#define LEAST_ALLOWANCE 3600

/* The numbers of spares that are considered. */
static const unsigned depths[DEPTHS] = {0,   1,   2,   3,   4,    6,    8,    12,
                                        16,  24,  32,  48,  64,   96,   128,  192,
                                        256, 384, 512, 768, 1024, 1536, 2048, 4096};

/* Keeping idle nodes for the short or the long horizon, and booting spares for the long one. */
enum { KEEP_SHORT, KEEP_LONG, WAKE, CHOICES };

/* For each choice and depth: the seconds of wait that it saves, and the node-seconds it costs. */
union curves {
    struct {
        float gain[CHOICES][DEPTHS], cost[CHOICES][DEPTHS];
    };
    float all[2 * CHOICES * DEPTHS];
};

/* What was learnt of one situation. */
struct cell {
    uint64_t key;
    int64_t used_usec;
    unsigned samples;
};

/* A decision, until its horizon has passed and it can be scored. */
struct sample {
    int64_t at_usec;
    uint64_t keys[FEATURES];
    uint64_t first_rise;
    unsigned demand;
    unsigned
        parked_reach; /* the demand that parked VMs could have served, were the spares parked */
};

/* The demand just after an allocation that raised it. */
struct rise {
    int64_t at_usec;
    unsigned demand, jobs;
    /* How many rises back the last one that was no lower is, and how many ahead the next higher
     * one is; 0 for none. Scoring needs only those that pass all before them. */
    uint32_t to_no_lower, to_higher;
};

struct warm {
    struct warm_settings settings;
    int64_t began_usec;

    int64_t event_usec;
    struct warm_job event_job;
    bool event_was_end;
    double recent_jobs; /* decayed over an hour, up to event_usec */
    double jobs, added_nodes;

    double price_level; /* a logarithm */
    int64_t priced_usec;

    /* Two rings, whose counts only grow. */
    uint64_t samples_made, samples_scored, rises_seen;
    struct sample samples[SAMPLE_LIMIT];
    struct rise rises[RISE_LIMIT];

    struct cell cells[CELL_SETS * CELL_WAYS];
    union curves means[CELL_SETS * CELL_WAYS];
};

static double seconds(int64_t usec)
{
    return (double)usec / USEC_PER_SEC;
}

static double within(double value, double range)
{
    return fmax(-range, fmin(value, range));
}

/* 0 below 1, and one more for each doubling. */
static unsigned magnitude(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

size_t warm_size(void)
{
    return sizeof(struct warm);
}

struct warm *warm_new(const struct warm_settings *settings, int64_t now_usec)
{
    struct warm *warm = NEW(struct warm);
    warm->settings = *settings;
    warm->began_usec = warm->event_usec = warm->priced_usec = now_usec;
    return warm;
}

void warm_set_boot(struct warm *warm, int64_t boot_usec)
{
    warm->settings.boot_usec = boot_usec;
}

static double recent_jobs(const struct warm *warm, int64_t now_usec)
{
    double hours = (double)(now_usec - warm->event_usec) / USEC_PER_HOUR;
    return hours > 0 ? warm->recent_jobs * exp(-hours) : warm->recent_jobs;
}

static void note_event(struct warm *warm, int64_t now_usec, const struct warm_job *job, bool is_end)
{
    warm->recent_jobs = recent_jobs(warm, now_usec) + !is_end;
    warm->event_usec = now_usec;
    warm->event_job = *job;
    warm->event_was_end = is_end;
}

static void add_rise(struct warm *warm, int64_t now_usec, unsigned demand)
{
    uint64_t number = warm->rises_seen++;
    uint32_t back = number > 0;
    while (back && back < RISE_LIMIT) {
        struct rise *earlier = &warm->rises[(number - back) % RISE_LIMIT];
        if (earlier->demand >= demand)
            break;
        earlier->to_higher = back;
        back = earlier->to_no_lower ? back + earlier->to_no_lower : 0;
    }
    warm->rises[number % RISE_LIMIT] =
        (struct rise){now_usec, demand, 1, back < RISE_LIMIT ? back : 0, 0};
}

void warm_job_began(struct warm *warm, int64_t now_usec, const struct warm_job *job, unsigned added,
                    unsigned demand)
{
    note_event(warm, now_usec, job, false);
    warm->jobs++;
    warm->added_nodes += added;
    struct rise *last = &warm->rises[(warm->rises_seen - 1) % RISE_LIMIT];
    if (added)
        add_rise(warm, now_usec, demand);
    else if (last->at_usec == now_usec)
        last->jobs++; /* it shares that node, and so its wait */
}

void warm_job_ended(struct warm *warm, int64_t now_usec, const struct warm_job *job)
{
    note_event(warm, now_usec, job, true);
}

/* The situation now, told by ever more features. */
static void describe(const struct warm *warm, int64_t now_usec, uint64_t keys[FEATURES])
{
    unsigned age = magnitude((now_usec - warm->event_usec) / AGE_STEP_USEC);
    const uint64_t features[FEATURES] = {
        MIN(age, 10) * 2 + warm->event_was_end,
        magnitude((uint64_t)recent_jobs(warm, now_usec)) / 2,
        magnitude(warm->event_job.nodes),
        warm->event_job.user,
    };
    uint64_t key = 0;
    for (int i = 0; i < FEATURES; i++)
        keys[i] = key |= (features[i] + 1) << 8 * i;
}

/* A new situation takes the place of one that has not come up for long. */
static size_t find_cell(struct warm *warm, uint64_t key, int64_t now_usec)
{
    size_t first = (key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % CELL_SETS * CELL_WAYS,
           place = first;
    struct cell *cells = warm->cells;
    for (size_t i = first; i < first + CELL_WAYS; i++) {
        if (cells[i].key == key || !cells[i].key) {
            place = i;
            break;
        }
        if (cells[i].used_usec < cells[place].used_usec)
            place = i;
    }
    if (cells[place].key != key)
        cells[place] = (struct cell){.key = key};
    cells[place].used_usec = now_usec;
    return place;
}

static void move_towards(union curves *restrict curves, const union curves *restrict target,
                         float weight)
{
    for (size_t i = 0; i < ARRAY_LEN(curves->all); i++)
        curves->all[i] += weight * (target->all[i] - curves->all[i]);
}

/* What each choice would have brought, had it been made at the sample's time. A spare costs the
 * whole horizon unless a job takes it, and then it saves that job's own boot. */
static void score(const struct warm *warm, const struct sample *sample, union curves *ret)
{
    float boot = (float)seconds(warm->settings.boot_usec);
    float parked_boot = (float)seconds(warm->settings.parked_boot_usec);
    const float horizons[CHOICES] = {boot, LONG_HORIZON * boot, LONG_HORIZON * boot};
    *ret = (union curves){0};

    /* First each depth gets only what it adds to the one below. */
    unsigned top = 0, k = 1;
    uint64_t next = MAX(sample->first_rise, warm->rises_seen - MIN(warm->rises_seen, RISE_LIMIT));
    while (next < warm->rises_seen && k < DEPTHS) {
        const struct rise *rise = &warm->rises[next % RISE_LIMIT];
        next = rise->to_higher ? next + rise->to_higher : UINT64_MAX;
        if (rise->at_usec - sample->at_usec > LONG_HORIZON * warm->settings.boot_usec)
            break;
        if (rise->demand <= sample->demand + top)
            continue;
        unsigned needed = rise->demand - sample->demand;
        float delay = (float)seconds(rise->at_usec - sample->at_usec);
        float cold = rise->demand <= sample->parked_reach ? parked_boot : boot;
        bool soon = delay <= boot;
        for (; k < DEPTHS; k++) {
            unsigned used = MIN(needed, depths[k]) - top;
            top += used;
            ret->cost[KEEP_SHORT][k] += soon ? used * (delay - cold - horizons[KEEP_SHORT]) : 0;
            ret->cost[KEEP_LONG][k] += used * (delay - cold - horizons[KEEP_LONG]);
            ret->cost[WAKE][k] += used * (MAX(delay - cold, 0) - horizons[WAKE]);
            if (top < needed)
                continue;
            ret->gain[KEEP_SHORT][k] += soon ? rise->jobs * cold : 0;
            ret->gain[KEEP_LONG][k] += rise->jobs * cold;
            ret->gain[WAKE][k] += rise->jobs * MIN(delay, cold);
            break;
        }
    }
    for (int choice = 0; choice < CHOICES; choice++) {
        /* Not 0: a mean that decays towards it becomes a subnormal number, which is slow. */
        float gain = ret->gain[choice][0] = 1e-6F, cost = 0;
        for (k = 1; k < DEPTHS; k++) {
            ret->gain[choice][k] = gain += ret->gain[choice][k];
            cost += ret->cost[choice][k];
            ret->cost[choice][k] = cost + depths[k] * horizons[choice];
        }
    }
}

static void learn(struct warm *warm, int64_t now_usec)
{
    for (; warm->samples_scored < warm->samples_made; warm->samples_scored++) {
        const struct sample *sample = &warm->samples[warm->samples_scored % SAMPLE_LIMIT];
        if (now_usec - sample->at_usec < LONG_HORIZON * warm->settings.boot_usec)
            return;
        union curves outcome;
        score(warm, sample, &outcome);
        for (int i = 0; i < FEATURES; i++) {
            size_t place = find_cell(warm, sample->keys[i], now_usec);
            struct cell *cell = &warm->cells[place];
            cell->samples = MIN(cell->samples + 1, MEMORY);
            if (cell->samples == 1)
                warm->means[place] = outcome;
            else
                move_towards(&warm->means[place], &outcome, 1.0F / cell->samples);
        }
    }
}

/* From the coarsest cell towards each finer one, as far as its samples justify. */
static void estimate(struct warm *warm, const struct sample *sample, union curves *ret)
{
    *ret = (union curves){0};
    for (int i = 0; i < FEATURES; i++) {
        size_t place = find_cell(warm, sample->keys[i], sample->at_usec);
        float samples = warm->cells[place].samples;
        if (samples > 0)
            move_towards(ret, &warm->means[place], i ? samples / (samples + PRIOR) : 1);
    }
}

/* How far the price is to be from its first guess, as a logarithm. It is e times higher for each
 * day's allowance that was overspent, or in the first ten days for each tenth of the allowance.
 * An excess that lasts moves the level itself, so that none is left in the long run. */
static double steer_price(struct warm *warm, const struct warm_view *view)
{
    double days = (double)(view->now_usec - warm->began_usec) / USEC_PER_DAY;
    double unit = MAX(view->allowed, LEAST_ALLOWANCE) / MAX(days, 10);
    double excess = within((view->spent - view->allowed) / unit, STEERING_RANGE);
    double passed = (double)(view->now_usec - warm->priced_usec) / USEC_PER_DAY;
    warm->price_level = within(warm->price_level + excess * passed / SETTLING_DAYS, STEERING_RANGE);
    warm->priced_usec = view->now_usec;
    return warm->price_level + excess;
}

/* Parked VMs are the cheapest way to shorten waits, so they go only once a high price has failed
 * to stop the overspending. */
static unsigned affordable_parked(const struct warm *warm, double steering)
{
    double share = (STEERING_RANGE - steering) / (STEERING_RANGE / 2);
    return (unsigned)(warm->settings.max_parked * fmax(0, fmin(share, 1)));
}

/* The depth from `first` to `last` that is worth most, if any is worth more than `least`. */
static unsigned best_depth(const union curves *expected, int choice, float price, int first,
                           int last, float least)
{
    unsigned best = 0;
    for (int k = first; k <= last; k++) {
        float worth = expected->gain[choice][k] - price * expected->cost[choice][k];
        if (worth > least) {
            least = worth;
            best = depths[k];
        }
    }
    return best;
}

struct warm_decision warm_decide(struct warm *warm, const struct warm_view *view)
{
    int64_t now = view->now_usec, age = now - warm->event_usec;
    learn(warm, now);
    struct sample sample = {.at_usec = now, .first_rise = warm->rises_seen, .demand = view->demand};
    if (warm->settings.max_parked)
        sample.parked_reach =
            view->demand + MIN(view->spares + view->parked, warm->settings.max_parked);
    describe(warm, now, sample.keys);
    if (warm->samples_made - warm->samples_scored < SAMPLE_LIMIT)
        warm->samples[warm->samples_made++ % SAMPLE_LIMIT] = sample;
    union curves expected;
    estimate(warm, &sample, &expected);

    /* The depths just below and just above the spares that there are. */
    int below = 0;
    while (below + 1 < DEPTHS && depths[below + 1] <= view->spares)
        below++;
    int above = MIN(below + (depths[below] < view->spares), DEPTHS - 1);
    double steering = steer_price(warm, view);
    float price =
        (float)(FIRST_PRICE * MAX(warm->jobs, 1) / MAX(warm->added_nodes, 1) * exp(steering));
    float as_it_is = expected.gain[WAKE][below] - price * expected.cost[WAKE][below];
    unsigned wake = best_depth(&expected, WAKE, price, below + 1, DEPTHS - 1, as_it_is);
    unsigned keep_short = best_depth(&expected, KEEP_SHORT, price, 1, above, 0);
    unsigned keep_long = best_depth(&expected, KEEP_LONG, price, 1, above, 0);

    /* The situation changes when the last event's age doubles. */
    int64_t doubled = warm->event_usec + (AGE_STEP_USEC << magnitude(age / AGE_STEP_USEC));
    return (struct warm_decision){
        .wake = MIN(wake, warm->settings.max_spare),
        .keep = MIN(MAX(wake, MAX(keep_short, keep_long)), warm->settings.max_spare),
        .park = affordable_parked(warm, steering),
        .again_usec = MIN(doubled, now + MAX(DECISION_GAP_USEC, age / 32)),
    };
}
