/* How a region of shared memory changes hands: a client connects to a Unix socket, and at once receives the
 * region's name with its file descriptor. The region is the client's until it closes that connection. */
#ifndef FV_PROTOCOL_GRANT_H
#define FV_PROTOCOL_GRANT_H

#include <sys/socket.h>
#include <sys/un.h>

#include "base/common.h"

enum { FV_REGION_NAME_LENGTH = 32 };

/* Fills `address` from a path, or from an abstract name after '@'. Returns its length; 0 if it is too long.
 */
socklen_t fv_unix_address(struct sockaddr_un *address, const char *name);

bool fv_grant_send(int connection, const char name[FV_REGION_NAME_LENGTH + 1], int memory);
/* Returns the memory's descriptor, which the caller closes, or -1. */
int fv_grant_receive(int connection, char name[FV_REGION_NAME_LENGTH + 1]);

#endif
