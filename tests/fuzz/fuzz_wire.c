/* What reaches the hub from agents, gates and commands, and what a gate reads. */
#include "fuzz.h"
#include "hub/agents/challenge.h"
#include "hub/agents/message.h"
#include "hub/control/gate_line.h"
#include "proto/gate.h"
#include "proto/power.h"
#include "proto/wire.h"

static bool has_sender(const struct message *message)
{
    FUZZ_CHECK(text_is_name(message->node) && strlen(message->boot) == WIRE_BOOT_ID_LENGTH);
    FUZZ_CHECK(message->uptime_usec >= 0 && message->wall_usec >= 0);
    return true;
}

static bool registration(char *text, size_t size)
{
    CLEANUP(message_done) struct message message = {0};
    struct error err;
    if (message_parse_register(text, size, &message, &err) < 0)
        return false;
    CLEANUP(challenges_done) struct challenges challenges = {0};
    challenges_init(&challenges);
    FUZZ_CHECK(!challenge_use(&challenges, json_get_string(message.document, "challenge"), 1));
    return has_sender(&message);
}

static bool events(char *text, size_t size)
{
    CLEANUP(message_done) struct message message = {0};
    struct error err;
    if (message_parse_events(text, size, &message, &err) < 0)
        return false;
    const json_t *list = json_object_get(message.document, "events");
    FUZZ_CHECK(json_array_size(list) <= WIRE_EVENTS_LIMIT);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *type = json_get_string(json_array_get(list, i), "type");
        FUZZ_CHECK(type && event_kind_from_name(type) < EVENT_BOOT);
    }
    return has_sender(&message);
}

static bool signature(char *text, UNUSED size_t size)
{
    char expected[KEY_HEX_SIZE];
    hex_encode((const uint8_t[KEY_SIZE]){0}, KEY_SIZE, expected);
    bool matches = wire_signature_matches(expected, text);
    FUZZ_CHECK(matches == streq(expected, text));
    return matches;
}

static bool line_from_gate(char *text, UNUSED size_t size)
{
    struct gate_line line;
    if (!gate_line_parse(text, &line))
        return false;
    if (line.kind == GATE_LINE_WAIT)
        FUZZ_CHECK(!is_empty(line.wait.id) && line.wait.label && line.wait.hostlist);
    return line.kind != GATE_LINE_UNKNOWN;
}

static bool line_from_hub(char *text, UNUSED size_t size)
{
    uint32_t job;
    unsigned attempt;
    return gate_parse_order(text, &job, &attempt) != GATE_OTHER;
}

/* Whatever a prolog's environment holds, the gate sends one line. */
static bool prolog_environment(char *text, UNUSED size_t size)
{
    CLEANUP(strv_done) struct strv environment = {0};
    for (char *variable; (variable = strsep(&text, "|"));)
        strv_add(&environment, variable);
    uint32_t job;
    unsigned attempt;
    CLEANUP(freep) char *line = gate_wait_line(environment.items, true, 1, &job, &attempt);
    FUZZ_CHECK(!line || strchr(line, '\n') == line + strlen(line) - 1);
    return line;
}

static bool power_request(char *text, size_t size)
{
    JSON_AUTO json_t *json = NULL;
    CLEANUP(power_request_done) struct power_request request = {0}, again = {0};
    struct error err;
    if (json_parse_object(text, size, WIRE_DEPTH_LIMIT, &json, &err) < 0 ||
        power_request_decode(json, &request, &err) < 0)
        return false;
    JSON_AUTO json_t *encoded = power_request_encode(&request, POWER_COMMAND);
    FUZZ_CHECK(power_request_decode(encoded, &again, &err) >= 0);
    FUZZ_CHECK(again.verb == request.verb && again.nodes.count == request.nodes.count);
    return true;
}

static bool resume_file(char *text, size_t size)
{
    CLEANUP(power_request_done) struct power_request request = {0};
    struct error err;
    return power_request_read_jobs(&request, text, size, &err) >= 0;
}

const char fuzz_name[] = "wire";
const struct fuzz_parser fuzz_parsers[] = {
    {'r', registration},   {'e', events},        {'s', signature},
    {'g', line_from_gate}, {'h', line_from_hub}, {'v', prolog_environment},
    {'p', power_request},  {'f', resume_file},   {0},
};
