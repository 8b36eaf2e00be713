"""The page script's modules share one scope once they are bundled, which no linter sees."""

import re
from collections import Counter
from pathlib import Path

from cheetah_browser_control import page


def test_no_two_modules_declare_one_name():
    source = "".join(file.read_text() for file in Path(page.__file__).parent.glob("*.js"))
    names = Counter(re.findall(r"^(?:export )?(?:async )?(?:const|let|class|function) (\w+)", source, re.M))
    assert "handle" in names
    assert [name for name, count in names.items() if count > 1] == []
