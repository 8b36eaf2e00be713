"""What the agent and its workers say to each other.

A request is a header and two parts. `LOAD` carries a definition and its options, and is answered with null
or a failed result. `PARSE` carries a URL and a page, and is answered with the result of the last definition
that loaded. A reply is a header and JSON.
"""

import struct

LOAD, PARSE = b"L", b"P"
REQUEST_HEADER = struct.Struct("!cII")
REPLY_HEADER = struct.Struct("!I")
