"""Both sides of a copy, as blocking code over binary files. The SDK and console-fs each run either side.

Like `support`, it is for Cheetah's own packages and promises nothing to others.
"""

from ._excludes import Excludes as Excludes
from ._format import Entry as Entry
from ._format import Kind as Kind
from ._format import Wire as Wire
from ._format import read_manifest as read_manifest
from ._receiving import Receiving as Receiving
from ._sending import Sending as Sending
from ._side import Explain as Explain
from ._side import Failure as Failure
from ._side import Meter as Meter
from ._side import Report as Report
from ._side import Rules as Rules
from ._side import Side as Side
