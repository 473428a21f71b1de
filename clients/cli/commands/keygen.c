#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include <zmq.h>

#include "clients/cli/commands/commands.h"
#include "protocol/keys.h"

/* Writes a ZeroMQ certificate, with `secret` unless that is null. Never replaces a file. */
static fovea_status write_key(const char *path, const char *public_key, const char *secret, fovea_error *err)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, secret ? 0600 : 0644);
    if (file < 0)
        return fv_fail(err, FOVEA_BAD_REQUEST, "cannot create %s: %s", path, strerror(errno));
    const char *note = secret ? "secret key: keep it to its owner" : "public key: give it to the other side";
    const bool written =
        dprintf(file, "# A ZeroMQ CURVE %s.\ncurve\n    public-key = \"%s\"\n", note, public_key) > 0 &&
        (!secret || dprintf(file, "    secret-key = \"%s\"\n", secret) > 0) && !fsync(file);
    if (!written) {
        fv_error_set(err, FOVEA_INTERNAL, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return written ? FOVEA_OK : FOVEA_INTERNAL;
}

static fovea_status generate(const fv_words *names, fovea_error *err)
{
    if (names->count != 1)
        return fv_fail(err, FOVEA_BAD_REQUEST, "name the pair, as in: %s", fv_keygen_command.examples[0]);
    char public_path[PATH_MAX], secret_path[PATH_MAX];
    if (snprintf(secret_path, PATH_MAX, "%s.key_secret", names->at[0]) >= PATH_MAX)
        return fv_fail(err, FOVEA_BAD_REQUEST, "the name is too long for a file");
    snprintf(public_path, PATH_MAX, "%s.key", names->at[0]);
    fv_key_pair pair;
    if (zmq_curve_keypair(pair.public_key, pair.secret_key) != 0)
        return fv_fail(err, FOVEA_UNSUPPORTED, "this libzmq was built without CURVE");

    FV_TRY(write_key(secret_path, pair.public_key, pair.secret_key, err));
    const fovea_status status = write_key(public_path, pair.public_key, NULL, err);
    if (status != FOVEA_OK) {
        unlink(secret_path);
        return status;
    }
    fprintf(stderr, "wrote %s, to hand out, and %s, to keep\n", public_path, secret_path);
    puts(pair.public_key);
    return FOVEA_OK;
}

static fv_exit run(const fv_invocation *call, fovea_error *err)
{
    return fv_exit_for(generate(&call->operands, err));
}

const fv_command fv_keygen_command = {
    .name = "keygen",
    .summary = "make a key pair, to encrypt connections and keep strangers out",
    .synopsis = "NAME",
    .about =
        "Writes NAME.key, a public key, and NAME.key_secret, which only you may read, and prints the public "
        "key. It never replaces a file. Make one pair for the server and one for each client.",
    .examples =
        {"fovea keygen server && mkdir clients && fovea keygen clients/laptop",
         "fovea serve --model M --bind 'tcp://*:5555' --curve-key server.key_secret --curve-clients clients",
         "fovea info --server HOST:5555 --server-key server.key --client-key clients/laptop.key_secret"},
    .takes_operands = true,
    .run = run,
};
