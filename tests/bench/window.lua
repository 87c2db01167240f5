-- SPDX-License-Identifier: MIT
-- wrk -t 1 -c CONNECTIONS -s window.lua URL -- SECONDS CONNECTIONS FILE_BYTES
--
-- wrk cannot run for less than a second and has no warm-up. This times a window of its own and
-- prints the requests a second in it, or fails if anything went wrong in the whole run.
local ffi = require("ffi")
ffi.cdef([[
	struct timespec { long seconds, nanoseconds; };
	int clock_gettime(int clock, struct timespec *time);
	int getpid(void);
	int kill(int pid, int signal);
]])

local CLOCK_MONOTONIC, SIGINT, WARM_UP_SHARE = 1, 2, 0.25
local time = ffi.new("struct timespec")
local worker, text, seconds, connections, phase_start, warm
local count = 0

local function now()
	ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
	return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

function setup(thread)
	worker = thread
end

-- file_bytes and rate are global so that done() can read them from the worker.
function init(args)
	seconds, connections, file_bytes = tonumber(args[1]), tonumber(args[2]), tonumber(args[3])
	text, phase_start = wrk.format(), now()
end

-- A connection asks again only once it has its answer, so the two rates are the same.
function request()
	local elapsed = now() - phase_start
	count = count + 1
	if not warm and elapsed >= seconds * WARM_UP_SHARE and count > 2 * connections then
		warm, count, phase_start = true, 0, now()
	elseif warm and not rate and elapsed >= seconds and count >= 8 * connections then
		rate = count / elapsed
		wrk.thread:stop()
		ffi.C.kill(ffi.C.getpid(), SIGINT) -- the main thread sleeps for all of --duration
	end
	return text
end

local function require_that(condition, problem)
	if not condition then
		io.stderr:write(problem, "\n")
		os.exit(1)
	end
end

function done(summary)
	for kind, errors in pairs(summary.errors) do
		require_that(errors == 0, errors .. " " .. kind .. " errors")
	end
	require_that(summary.bytes >= summary.requests * worker:get("file_bytes"), "short answers")
	require_that(worker:get("rate"), "too few answers to give a rate")
	print(worker:get("rate"))
end
