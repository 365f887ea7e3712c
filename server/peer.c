#include "server/peer.h"

#include "support/scoped.h"

#include <arpa/inet.h>
#include <glib.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <stdlib.h>

enum {
    LOOPBACK_INTERFACE = 1 /* In every network namespace. */
};

static bool is_trusted_user(uid_t user) {
    return user == geteuid() || user == 0;
}

bool socket_peer_is_trusted(int socket) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           is_trusted_user(peer.uid);
}

static struct tcp_end find_end(int socket, __typeof__(getsockname) *get_name) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    struct tcp_end end = {0};
    char port[NI_MAXSERV] = "";
    if (get_name(socket, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, end.host, sizeof end.host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    end.port = strtoul(port, NULL, 10);
    end.is_loopback = g_str_has_prefix(end.host, "127.") || strcmp(end.host, "::1") == 0 ||
                      g_str_has_prefix(end.host, "::ffff:127.");
    return end;
}

struct tcp_end tcp_near_end(int socket) {
    return find_end(socket, getsockname);
}

struct tcp_end tcp_far_end(int socket) {
    return find_end(socket, getpeername);
}

/* The user whose open socket would get a packet from `client` to `server`, or -1. */
static uid_t find_owner(const struct tcp_end *client, const struct tcp_end *server) {
    int family = strchr(server->host, ':') ? AF_INET6 : AF_INET;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                  {family, IPPROTO_TCP,
                   .id = {htons(server->port), htons(client->port), .idiag_if = LOOPBACK_INTERFACE,
                          .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    inet_pton(family, server->host, question.body.id.idiag_src);
    inet_pton(family, client->host, question.body.id.idiag_dst);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    SCOPED_DESCRIPTOR kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    bool is_found = kernel >= 0 && send(kernel, &question, sizeof question, 0) == sizeof question &&
                    recv(kernel, &answer, sizeof answer, 0) == sizeof answer &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    return is_found && answer.body.idiag_inode ? answer.body.idiag_uid : (uid_t)-1;
}

/* Until it is accepted, a connection has no owner but its listener's. That is looked up first, as
 * the port may change hands afterwards. */
bool tcp_server_is_trusted(int socket) {
    struct tcp_end client = tcp_near_end(socket);
    struct tcp_end server = tcp_far_end(socket);
    struct tcp_end newcomer = client;
    newcomer.port = 0;
    uid_t listener = find_owner(&newcomer, &server);
    uid_t acceptor = find_owner(&client, &server);
    return is_trusted_user(acceptor != (uid_t)-1 ? acceptor : listener);
}
