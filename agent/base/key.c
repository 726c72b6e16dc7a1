#define OPENSSL_API_COMPAT 0x10100000L /* HMAC_CTX, since EL 8 has no EVP_MAC */

#include "base/key.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdarg.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define KEY_FILE_LIMIT 4096

DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(EVP_PKEY_CTX *, EVP_PKEY_CTX_free)

void key_random(struct key *ret)
{
    while (getrandom(ret->bytes, KEY_SIZE, 0) != KEY_SIZE)
        if (errno != EINTR)
            abort();
}

void key_wipe(struct key *key)
{
    explicit_bzero(key, sizeof *key);
}

bool key_equal(const struct key *a, const struct key *b)
{
    return CRYPTO_memcmp(a->bytes, b->bytes, KEY_SIZE) == 0;
}

/* OpenSSL 3 takes far longer to look an algorithm up than to use it, so the context is kept. */
static HMAC_CTX *begin_hmac(const void *key, size_t key_size)
{
    static _Thread_local HMAC_CTX *context;
    const EVP_MD *digest = NULL;
    if (!context) {
        context = must(HMAC_CTX_new());
#if OPENSSL_VERSION_NUMBER >= 0x30000000L
        digest = must(EVP_MD_fetch(NULL, "SHA256", NULL));
#else
        digest = EVP_sha256();
#endif
    }
    if (!HMAC_Init_ex(context, key, (int)key_size, digest, NULL))
        abort();
    return context;
}

static void add_to_hmac(HMAC_CTX *context, const char *text)
{
    if (!HMAC_Update(context, (const uint8_t *)text, strlen(text)))
        abort();
}

static void end_hmac(HMAC_CTX *context, struct key *ret)
{
    if (!HMAC_Final(context, ret->bytes, NULL))
        abort();
}

void key_mac(const struct key *key, struct key *ret, ...)
{
    HMAC_CTX *context = begin_hmac(key->bytes, KEY_SIZE);
    va_list args;
    va_start(args, ret);
    for (const char *part, *separator = ""; (part = va_arg(args, const char *)); separator = "\n") {
        add_to_hmac(context, separator);
        add_to_hmac(context, part);
    }
    va_end(args);
    end_hmac(context, ret);
}

struct secret {
    char *data;
    size_t size;
};

static void secret_done(struct secret *secret)
{
    if (secret->data)
        explicit_bzero(secret->data, secret->size);
    free(secret->data);
}

static int read_secret(const char *path, struct secret *ret, struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 && errno == EACCES)
        return error_set(err, -EACCES, "cannot open %s as uid %d; make that user its owner", path,
                         (int)geteuid());
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "%s is not a regular file; name the key file itself", path);
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(err, -EPERM,
                         "%s has mode %03o, which lets others at the key; run: chmod 600 %s", path,
                         status.st_mode & 0777, path);
    int r = file_read_fd(fd, KEY_FILE_LIMIT, &ret->data, &ret->size);
    return r < 0 ? error_set(err, r, "cannot read %s as a key: %s", path, strerror(-r)) : 0;
}

int key_load(const char *path, struct key *ret, struct error *err)
{
    CLEANUP(secret_done) struct secret secret = {0};
    int r = read_secret(path, &secret, err);
    if (r == -ENOENT)
        return error_set(err, r,
                         "%s does not exist; copy the cluster's key there, or make the first one "
                         "with: muster keygen %s",
                         path, path);
    if (r < 0)
        return r;
    char *text = secret.data + (after_prefix(secret.data, "\xef\xbb\xbf") ? 3 : 0);
    for (char *at = text; *at; at++)
        *at = *at >= 'A' && *at <= 'F' ? (char)(*at - 'A' + 'a') : *at;
    if (!hex_decode(text_trim(text), ret->bytes, KEY_SIZE))
        return error_set(err, -EINVAL,
                         "%s does not hold a key of %d hex digits; copy it again, or make one with "
                         "muster keygen",
                         path, 2 * KEY_SIZE);
    return 0;
}

int key_save(const char *path, const struct key *key, struct error *err)
{
    CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return error_set(
            err, -EEXIST,
            "%s exists, and nodes may rely on it; remove it first if you mean to replace the key",
            path);
    if (fd < 0)
        return error_set(err, -errno, "cannot create %s: %m", path);
    char line[KEY_HEX_SIZE];
    hex_encode(key->bytes, KEY_SIZE, line);
    line[KEY_HEX_SIZE - 1] = '\n';
    bool written = file_write_fd(fd, line, sizeof line) == 0 && fsync(fd) == 0;
    explicit_bzero(line, sizeof line);
    if (written)
        return 0;
    int r = error_set(err, -errno, "cannot write %s: %m", path);
    unlink(path);
    return r;
}

int key_from_munge(const char *path, struct key *ret, struct error *err)
{
    CLEANUP(secret_done) struct secret secret = {0};
    int r = read_secret(path, &secret, err);
    if (r < 0)
        return r;
    if (secret.size < KEY_SIZE)
        return error_set(err, -EINVAL,
                         "%s has %zu bytes, and a MUNGE key has at least %d; check the path", path,
                         secret.size, KEY_SIZE);
    HMAC_CTX *context = begin_hmac(secret.data, secret.size);
    add_to_hmac(context, "muster cluster key 1");
    end_hmac(context, ret);
    return 0;
}

static EVP_PKEY *x25519(const struct key *private_key)
{
    return must(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, private_key->bytes, KEY_SIZE));
}

void key_public(const struct key *private_key, struct key *ret)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *pair = x25519(private_key);
    EVP_PKEY_get_raw_public_key(pair, ret->bytes, &(size_t){KEY_SIZE});
}

bool key_agree(const struct key *private_key, const struct key *peer_public, struct key *ret)
{
    CLEANUP(EVP_PKEY_freep) EVP_PKEY *own = x25519(private_key);
    CLEANUP(EVP_PKEY_freep)
    EVP_PKEY *peer =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, peer_public->bytes, KEY_SIZE);
    CLEANUP(EVP_PKEY_CTX_freep) EVP_PKEY_CTX *context = must(EVP_PKEY_CTX_new(own, NULL));
    return peer && EVP_PKEY_derive_init(context) > 0 &&
           EVP_PKEY_derive_set_peer(context, peer) > 0 &&
           EVP_PKEY_derive(context, ret->bytes, &(size_t){KEY_SIZE}) > 0;
}
