#include "proto/wire.h"

#include "base/text.h"

void wire_boot_key(const struct key *secret, const char *node, const char *boot,
                   const char *challenge, struct key *ret)
{
    key_mac(secret, ret, "muster boot key 1", node, boot, challenge, NULL);
}

static void sign(const struct key *key, const char *kind, const char *context, const char *body,
                 char ret[KEY_HEX_SIZE])
{
    struct key mac;
    key_mac(key, &mac, kind, context, body, NULL);
    hex_encode(mac.bytes, KEY_SIZE, ret);
}

void wire_sign_request(const struct key *boot_key, const char *path, const char *body,
                       char ret[KEY_HEX_SIZE])
{
    sign(boot_key, "request", path, body, ret);
}

void wire_sign_reply(const struct key *boot_key, const char *request_signature, const char *body,
                     char ret[KEY_HEX_SIZE])
{
    sign(boot_key, "reply", request_signature, body, ret);
}

bool wire_signature_matches(const char *expected, const char *given)
{
    struct key a, b;
    return hex_decode(expected, a.bytes, KEY_SIZE) && hex_decode(given, b.bytes, KEY_SIZE) &&
           key_equal(&a, &b);
}
