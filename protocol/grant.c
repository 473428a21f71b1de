#include "protocol/grant.h"

#include <string.h>
#include <unistd.h>

typedef union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} descriptor_message;

socklen_t fv_unix_address(struct sockaddr_un *address, const char *name)
{
    const size_t length = strlen(name);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length >= sizeof address->sun_path)
        return 0;
    memcpy(address->sun_path, name, length);
    if (name[0] == '@')
        address->sun_path[0] = '\0';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

bool fv_grant_send(int connection, const char name[FV_REGION_NAME_LENGTH + 1], int memory)
{
    descriptor_message control = {.space = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof memory);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.space + CMSG_LEN(0), &memory, sizeof memory);

    struct iovec text = {(void *)name, FV_REGION_NAME_LENGTH};
    const struct msghdr message = {
        .msg_iov = &text, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == FV_REGION_NAME_LENGTH;
}

int fv_grant_receive(int connection, char name[FV_REGION_NAME_LENGTH + 1])
{
    descriptor_message control = {.space = {0}};
    struct iovec text = {name, FV_REGION_NAME_LENGTH};
    int memory;
    struct msghdr message = {.msg_iov = &text,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof memory)};
    const ssize_t length = recvmsg(connection, &message, MSG_CMSG_CLOEXEC);
    if (length < 0 || control.header.cmsg_type != SCM_RIGHTS ||
        control.header.cmsg_len != CMSG_LEN(sizeof memory))
        return -1;
    memcpy(&memory, control.space + CMSG_LEN(0), sizeof memory);
    name[length] = '\0';
    if (length == FV_REGION_NAME_LENGTH)
        return memory;
    close(memory);
    return -1;
}
