/* SPDX-License-Identifier: MIT */
/* Asks etcd for a lease, and keeps it alive. */
#include "lease.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "gateway.h"
#include "protojson.h"

#define LEASE_SECONDS 15
#define RENEW_MS 3000
#define TIMEOUT_MS 2000

static struct {
	int64_t id, renew_at;
	int file;
	void (*lost)(void);
} lease;

static void on_granted(const cJSON *reply)
{
	lease.id = protojson_number(reply, "ID");
	if (pwrite(lease.file, &lease.id, sizeof(lease.id), 0) < 0)
		log_warning("cannot record the lease for a successor: %m");
}

/* For a lease that it does not know, etcd reports no error, only a TTL of 0. */
static void on_renewed(const cJSON *reply)
{
	if (protojson_number(reply, "TTL") > 0)
		return;
	log_debug("lease %" PRIx64 " has ended", lease.id);
	lease.id = 0;
	lease.renew_at = 0;
	lease.lost();
}

static void on_failed(int error)
{
	(void)error;
	lease.renew_at = 0;
}

static struct rpc grant = {
	.purpose = "grant a lease",
	.timeout_ms = TIMEOUT_MS,
	.replied = on_granted,
	.failed = on_failed,
};

static struct rpc renew = {
	.purpose = "renew the lease",
	.timeout_ms = TIMEOUT_MS,
	.replied = on_renewed,
	.failed = on_failed,
};

void lease_open(int file, void (*lost)(void))
{
	lease.file = file;
	lease.lost = lost;
	if (pread(file, &lease.id, sizeof(lease.id), 0) != sizeof(lease.id))
		lease.id = 0;
}

void lease_step(void)
{
	if (!rpc_is_ready(lease.id ? &renew : &grant) || !gateway_timer_expired(lease.renew_at))
		return;
	lease.renew_at = now_ms() + RENEW_MS;
	if (lease.id)
		rpc_start(&renew, "lease/keepalive", "{\"ID\":\"%" PRId64 "\"}", lease.id);
	else
		rpc_start(&grant, "lease/grant", "{\"TTL\":%d}", LEASE_SECONDS);
}

int64_t lease_id(void)
{
	return lease.id;
}
