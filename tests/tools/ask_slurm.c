/* Makes the hub's calls of Slurm, one for each line of stdin, and prints each answer as a line of
 * JSON. The lines are "describe", "find HOSTLIST" and "address NAMES ADDRESSES". */
#include "base/hostlist.h"
#include "base/json.h"
#include "providers/slurm/slurm.h"

static void on_facts(const struct scheduler_facts *facts, void *answer)
{
    json_object_set_new(answer, "in_charge", json_boolean(facts->in_charge));
    json_object_set_new(answer, "never_powers_down", json_boolean(facts->never_powers_down));
    json_object_set_new(answer, "always_on", json_text(facts->always_on, SIZE_MAX));
}

static void on_node(const struct scheduler_node *node, void *answer)
{
    json_object_set_new(answer, node->name,
                        json_pack("{sb sb sb ss? si}", "off", node->power == NODE_OFF, "drained",
                                  node->drained, "invalid", node->invalid, "reason", node->reason,
                                  "memory", (int)node->memory_mb));
}

static void on_done(const char *failure, void *answer)
{
    json_object_set_new(answer, "failure", json_text(failure, SIZE_MAX));
}

static void ask(void *slurm, const struct strv *words, json_t *answer)
{
    CLEANUP(strv_done) struct strv names = {0};
    if (words->count == 3) {
        const struct scheduler_action action = {
            .verb = SCHEDULER_SET_ADDRESS, .target = words->items[1], .text = words->items[2]};
        slurm_scheduler.act(slurm, &action, on_done, answer);
    } else if (words->count == 2 && hostlist_expand(words->items[1], &names, NULL) >= 0) {
        slurm_scheduler.find_nodes(slurm, &names, on_node, on_done, answer);
    } else {
        slurm_scheduler.describe(slurm, on_facts, on_done, answer);
    }
}

int main(int argc, char **argv)
{
    CLEANUP(config_freep) struct config *config = NULL;
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    struct error err;
    void *slurm;
    if (config_load(argc > 1 ? argv[1] : NULL, &config, &err) < 0 || loop_new(&loop, &err) < 0 ||
        slurm_scheduler.create(loop, config, &slurm, &err) < 0) {
        fprintf(stderr, "%s\n", err.text);
        return EXIT_FAILURE;
    }
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        CLEANUP(strv_done) struct strv words = {0};
        JSON_AUTO json_t *answer = json_object();
        text_to_words(line, &words, NULL);
        ask(slurm, &words, answer);
        while (!json_object_get(answer, "failure") && sd_event_run(loop, UINT64_MAX) >= 0)
            continue;
        CLEANUP(freep) char *text = json_to_line(answer);
        puts(text);
        fflush(stdout);
    }
    slurm_scheduler.destroy(slurm);
    return EXIT_SUCCESS;
}
