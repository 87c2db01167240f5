/* SPDX-License-Identifier: MIT */
/* Makes the device's addresses and routes match the host's. */
#pragma once

#include "device.h"
#include "host.h"

/*
 * Goes by what the device has now, so it may follow any earlier process. With `placeholders`, a
 * family in which the host has no address gets one, by which a client on the host's loopback is
 * known. It goes on after a failure, and returns the first.
 */
int mirror_apply(const struct device *device, const struct host_network *host, bool placeholders);
