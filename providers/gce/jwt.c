#include "providers/gce/jwt.h"

/* The RSA functions that OpenSSL 3 deprecates are the only ones that 1.1.1 has too. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

#define ISSUER "https://accounts.google.com"
#define BASE64URL "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define LEAST_KEY_BITS 2048
#define SKEW_SECONDS 60

DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

struct bytes {
    unsigned char data[GCE_JWT_LIMIT];
    size_t size;
};

/* Base64url without padding, up to the next '.' or the end. */
static bool decode(const char *text, struct bytes *ret)
{
    size_t length = text ? strspn(text, BASE64URL) : 0, padding = -length % 4;
    if (!length || length > GCE_JWT_LIMIT || padding == 3 ||
        (text[length] && text[length] != '.' && text[length] != '='))
        return false;
    unsigned char plain[GCE_JWT_LIMIT + 4];
    for (size_t i = 0; i < length; i++)
        plain[i] = text[i] == '-' ? '+' : text[i] == '_' ? '/' : text[i];
    memset(plain + length, '=', padding);
    int size = EVP_DecodeBlock(ret->data, plain, (int)(length + padding));
    ret->size = size < 0 ? 0 : size - padding;
    return size >= 0;
}

static json_t *decode_object(const char *text)
{
    struct bytes bytes;
    json_t *object = NULL;
    if (decode(text, &bytes))
        json_parse_object((const char *)bytes.data, bytes.size, 8, &object, NULL);
    return object;
}

static const json_t *find_key(const json_t *keys, const char *id)
{
    size_t i;
    const json_t *key;
    json_array_foreach(json_object_get(keys, "keys"), i, key)
        if (streq(json_get_string(key, "kid"), id) && streq(json_get_string(key, "kty"), "RSA"))
            return key;
    return NULL;
}

static EVP_PKEY *public_key(const json_t *jwk)
{
    struct bytes modulus, exponent;
    if (!decode(json_get_string(jwk, "n"), &modulus) ||
        !decode(json_get_string(jwk, "e"), &exponent))
        return NULL;
    RSA *rsa = must(RSA_new());
    RSA_set0_key(rsa, must(BN_bin2bn(modulus.data, (int)modulus.size, NULL)),
                 must(BN_bin2bn(exponent.data, (int)exponent.size, NULL)), NULL);
    EVP_PKEY *key = must(EVP_PKEY_new());
    EVP_PKEY_assign_RSA(key, rsa);
    return key;
}

static bool signature_holds(const json_t *jwk, const char *token, const char *last_dot)
{
    struct bytes signature;
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *key = public_key(jwk);
    CLEANUP(EVP_MD_CTX_freep) EVP_MD_CTX *context = must(EVP_MD_CTX_new());
    bool holds = key && EVP_PKEY_bits(key) >= LEAST_KEY_BITS && decode(last_dot + 1, &signature) &&
                 EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                 EVP_DigestVerify(context, signature.data, signature.size,
                                  (const unsigned char *)token, last_dot - token) == 1;
    ERR_clear_error(); /* libcurl may read the same queue */
    return holds;
}

static int read_claims(const json_t *claims, const char *audience, int64_t now_seconds,
                       struct vm_info *ret, struct error *err)
{
    int64_t issued = json_get_integer(claims, "iat", 0);
    if (!streq(json_get_string(claims, "iss"), ISSUER))
        return error_set(err, -EACCES, "the token was not issued by " ISSUER);
    if (!streq(json_get_string(claims, "aud"), audience))
        return error_set(err, -EACCES, "the token is for another audience");
    if (json_get_integer(claims, "exp", 0) <= now_seconds)
        return error_set(err, -EACCES, "the token has expired");
    if (issued <= 0 || issued > now_seconds + SKEW_SECONDS)
        return error_set(err, -EACCES, "the token was issued in the future; check the hub's clock");

    const json_t *vm = json_object_get(json_object_get(claims, "google"), "compute_engine");
    const char *project = json_get_string(vm, "project_id"), *zone = json_get_string(vm, "zone");
    *ret = (struct vm_info){.started_usec = issued * USEC_PER_SEC};
    VM_SET(ret->name, json_get_string(vm, "instance_name"));
    VM_SET(ret->id, json_get_string(vm, "instance_id"));
    if (!*ret->name || is_empty(project) || is_empty(zone) || !*ret->id)
        return error_set(err, -EACCES, "the token names no VM; it needs format=full");
    snprintf(ret->location, sizeof ret->location, "%s/%s", project, zone);
    return 0;
}

int gce_jwt_verify(const char *token, const json_t *keys, const char *audience, int64_t wall_usec,
                   struct vm_info *ret, struct error *err)
{
    const char *first_dot = strchr(token, '.');
    const char *last_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    if (!last_dot || strlen(token) > GCE_JWT_LIMIT || last_dot[1 + strspn(last_dot + 1, BASE64URL)])
        return error_set(err, -EBADMSG, "the token is not a JWT of up to %d bytes", GCE_JWT_LIMIT);
    JSON_AUTO json_t *header = decode_object(token);
    const char *key_id = json_get_string(header, "kid");
    if (!streq(json_get_string(header, "alg"), "RS256") || !key_id)
        return error_set(err, -EBADMSG, "the token is not signed with RS256");
    const json_t *key = find_key(keys, key_id);
    if (!key)
        return error_set(err, -ENOKEY, "the token is not signed with one of Google's keys");
    if (!signature_holds(key, token, last_dot))
        return error_set(err, -EACCES, "the token's signature is wrong");
    JSON_AUTO json_t *claims = decode_object(first_dot + 1);
    return read_claims(claims, audience, wall_usec / USEC_PER_SEC, ret, err);
}
