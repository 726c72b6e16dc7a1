#include "providers/slurm/node/tasks_conf.h"

#include <glob.h>
#include <libgen.h>
#include <netdb.h>
#include <sys/socket.h>

#include "base/file.h"

#define CONF_LIMIT (16 << 20)
#define INCLUDE_DEPTH_LIMIT 8
/* Where slurmd keeps what it fetched from the controller. */
#define CONFIGLESS_PATH "/run/slurm/conf/slurm.conf"
#define CONTROLLER_PORT 6817
#define CONNECT_SECONDS 2
/* slurmd tries a controller that does not answer for about 9 s. */
#define FETCH_USEC (5 * USEC_PER_SEC)
#define MUNGE_SOCKET_DEFAULT "/run/munge/munge.socket.2"

static void read_setting(struct slurmd_conf *conf, const char *key, char *value)
{
    char *inner;
    if (strcaseeq(key, "SlurmdSpoolDir")) {
        replace_string(&conf->spool_dir, value);
    } else if (strcaseeq(key, "AuthType")) {
        replace_string(&conf->auth_type, value);
    } else if (strcaseeq(key, "AuthInfo") && (inner = strstr(value, "socket="))) {
        inner += strlen("socket=");
        replace_string(&conf->munge_socket, strsep(&inner, ","));
    } else if (strcaseeq(key, "SlurmctldHost") && (inner = strchr(value, '('))) {
        inner++;
        strv_add(&conf->controllers, strsep(&inner, ")"));
    } else if (strcaseeq(key, "SlurmctldHost") || strcaseeq(key, "SlurmctldAddr") ||
               strcaseeq(key, "ControlMachine") || strcaseeq(key, "ControlAddr")) {
        while (value)
            strv_add(&conf->controllers, strsep(&value, ","));
    }
}

/* A line may hold several KEY=VALUE, with spaces around the '='. */
static void read_settings(struct slurmd_conf *conf, char *rest)
{
    while (rest && strchr(rest, '=')) {
        const char *key = text_trim(strsep(&rest, "="));
        rest += strspn(rest, " \t");
        bool quoted = *rest == '"';
        rest += quoted;
        read_setting(conf, key, strsep(&rest, quoted ? "\"" : " \t"));
    }
}

static bool read_file(struct slurmd_conf *conf, const char *path, int depth);

static void read_included(struct slurmd_conf *conf, const char *from, const char *name, int depth)
{
    CLEANUP(freep) char *copy = xstrdup(from);
    CLEANUP(freep)
    char *pattern = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", dirname(copy), name);
    glob_t found;
    if (depth >= INCLUDE_DEPTH_LIMIT || glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(conf, found.gl_pathv[i], depth + 1);
    globfree(&found);
}

static bool read_file(struct slurmd_conf *conf, const char *path, int depth)
{
    CLEANUP(freep) char *text = NULL;
    if (file_read(path, CONF_LIMIT, &text, NULL, NULL) < 0)
        return false;
    conf->fetched |= streq(path, CONFIGLESS_PATH);
    char *rest = text + (after_prefix(text, "\xef\xbb\xbf") ? 3 : 0);
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        line = text_trim(strsep(&line, "#"));
        if (strncasecmp(line, "include", 7) == 0 && (line[7] == ' ' || line[7] == '\t'))
            read_included(conf, path, text_trim(line + 7), depth);
        else
            read_settings(conf, line);
    }
    return true;
}

bool slurmd_conf_read(const struct strv *command, struct slurmd_conf *ret)
{
    *ret = (struct slurmd_conf){0};
    const char *named = getenv("SLURM_CONF"), *previous = NULL;
    STRV_FOREACH(word, command) {
        if (streq(previous, "-f"))
            named = word;
        else if (after_prefix(word, "-f/"))
            named = word + 2;
        else if (after_prefix(word, "SLURM_CONF="))
            named = strchr(word, '=') + 1;
        else if (after_prefix(word, "--conf-server"))
            return read_file(ret, CONFIGLESS_PATH, 0);
        previous = word;
    }
    if (!is_empty(named))
        return read_file(ret, named, 0);
    static const char *const usual[] = {"/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf",
                                        "/opt/slurm/etc/slurm.conf", CONFIGLESS_PATH};
    for (size_t i = 0; i < ARRAY_LEN(usual); i++)
        if (read_file(ret, usual[i], 0))
            return true;
    return false;
}

void slurmd_conf_done(struct slurmd_conf *conf)
{
    free(conf->spool_dir);
    free(conf->auth_type);
    free(conf->munge_socket);
    strv_done(&conf->controllers);
    *conf = (struct slurmd_conf){0};
}

char *slurmd_spool_dir(const struct slurmd_conf *conf, const char *node)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    CLEANUP(strv_done) struct strv parts = {0};
    for (const char *at = conf->spool_dir ? conf->spool_dir : SLURMD_SPOOL_DEFAULT; *at; at++) {
        if (after_prefix(at, "%n") || after_prefix(at, "%h"))
            strv_add(&parts, *++at == 'n' ? node : host);
        else
            strv_take(&parts, xstrndup(at, 1));
    }
    return strv_join(&parts, "");
}

/* With SOCK_DGRAM this sends nothing, and only finds a route. A real connection makes slurmctld log
 * an error, so it is not for every boot. */
static bool can_connect(const char *host, uint16_t port, int type)
{
    struct addrinfo *found;
    CLEANUP(freep) char *service = xasprintf("%u", port);
    if (getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = type}, &found) != 0)
        return false;
    bool connected = false;
    for (const struct addrinfo *at = found; at && !connected; at = at->ai_next) {
        CLEANUP(closep) int fd = socket(at->ai_family, type | SOCK_CLOEXEC, 0);
        const struct timeval timeout = {.tv_sec = CONNECT_SECONDS};
        connected = fd >= 0 &&
                    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
                    connect(fd, at->ai_addr, at->ai_addrlen) == 0;
    }
    freeaddrinfo(found);
    return connected;
}

/* slurmd tries a failed registration again after 1 s, 2 s, 4 s and so on. */
bool slurmd_can_start(const struct strv *command, bool own_start, struct error *why_not)
{
    CLEANUP(slurmd_conf_done) struct slurmd_conf conf;
    if (!slurmd_conf_read(command, &conf))
        return true;
    const char *socket_path = conf.munge_socket ? conf.munge_socket : MUNGE_SOCKET_DEFAULT;
    bool uses_munge = !conf.auth_type || strcasestr(conf.auth_type, "munge");
    if (own_start && uses_munge && access(socket_path, F_OK) < 0) {
        error_format(why_not, "munged has not made %s", socket_path);
        return false;
    }
    STRV_FOREACH(host, &conf.controllers) {
        if (can_connect(host, CONTROLLER_PORT, SOCK_DGRAM))
            return true;
        error_format(why_not, "the controller %s has no address, or no route leads there", host);
    }
    return conf.controllers.count == 0;
}

/* Only a configless slurmd exits when the controller is away. */
bool slurmd_lacks_controller(const struct strv *command, int64_t ran_usec)
{
    const char *servers = NULL, *previous = NULL;
    STRV_FOREACH(word, command) {
        servers = streq(previous, "--conf-server") ? word : after_prefix(word, "--conf-server=") ?: servers;
        previous = word;
    }
    CLEANUP(slurmd_conf_done) struct slurmd_conf conf = {0};
    if (!servers) /* they may be in DNS, or in the unit's own command */
        return ran_usec > FETCH_USEC && (!slurmd_conf_read(command, &conf) || conf.fetched);
    CLEANUP(freep) char *copy = xstrdup(servers);
    for (char *rest = copy, *server; (server = strsep(&rest, ","));) {
        struct address address;
        if (text_to_address(server, CONTROLLER_PORT, &address, NULL) < 0 ||
            can_connect(address.host, address.port, SOCK_STREAM))
            return false;
    }
    return true;
}
