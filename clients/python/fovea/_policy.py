"""The numbers of the retry policy. docs/retries.md describes it, and compares it with the C client's.

Times are in seconds.
"""

# The defaults of the connection settings.
TIMEOUT = 120
CONNECT_TIMEOUT = 5
RECONNECT_TIMEOUT = 60
SILENCE_TIMEOUT = 10
RESOLVE_EVERY = 2

STRAGGLER_WAIT = 0.5  # how long opening waits for the other replicas once one has answered
MAX_FAILED_ATTEMPTS = 4  # so that a request which crashes servers does not crash them all

# Each of these pauses doubles while the trouble lasts.
FIRST_RECONNECT, MAX_RECONNECT = 0.02, 0.5
FIRST_BACKOFF, MAX_BACKOFF = 0.002, 1.0

PING_AFTER = 1.0  # a replica is pinged after this long without a message
SLOWEST_UPLOAD = 1e6  # bytes a second; a ping may have to wait behind the requests before it
