"""A value stays one word in real shells, wherever it stands, or else the line is refused."""

import random
import subprocess

import pytest

from cheetah_core.protocol import Refused, mask_urls, templates
from cheetah_server._jobs.filling import Template

SYNTAX = {"command": "shell", "argv": "argv", "path": "path", "stdin": "input"}
SHELLS = (["dash"], ["bash"], ["bash", "--posix"])
PIECES = [
    *"'\"\\$`{}()[]<>|&;#*?~!= \t\n\r\x01\x7fé-/az0",
    "$(touch hit)",
    "`touch hit`",
    "; touch hit;",
    "\ntouch hit\n",
]
PIECES += [
    "'\\''",
    "$x",
    "${x}",
    "\\\n",
    "{{",
    "{{ v }}",
    "}}",
    "esac",
    "EOF",
    "\\'",
    '\\"',
    "$'",
    "a b",
    "<(",
    ">(touch hit)",
]


def fill(params, **values):
    return Template(params, SYNTAX, "params").fill(values)


class Words:
    """Makes random words of shell, each with the text that it should come to."""

    def __init__(self, seed):
        self.random, self.values = random.Random(seed), {}

    def value(self):
        name = f"v{len(self.values)}"
        self.values[name] = "".join(self.random.choices(PIECES, k=self.random.randrange(5)))
        return f"{{{{ {name} }}}}", self.values[name]

    def several(self, make, depth):
        parts = [make(depth) for _ in range(self.random.randint(1, 3))]
        return "".join(source for source, _ in parts), "".join(text for _, text in parts)

    def within(self, before, make, depth, after, *, prefix="", suffix=""):
        source, text = self.several(make, depth - 1)
        return before + source + after, prefix + text + suffix

    def choose(self, depth, flat, nested):
        return self.random.choice([self.value, self.value, *flat, *(nested * 2 if depth > 0 else ())])()

    def after(self, source, text):
        hole, value = self.value()
        return source + hole, text + value

    def single(self, depth):
        return self.choose(depth, [lambda: ('"\\ $( #', '"\\ $( #'), lambda: self.after("\\", "\\")], [])

    def bare(self, depth):
        flat = [lambda: ("-", "-"), lambda: ("\\'", "'"), lambda: ("\\\\", "\\"), lambda: ("-#", "-#")]
        flat += [lambda: self.after("$x", "X"), lambda: self.after("$", "$"), lambda: self.after("\\", "")]
        flat += [lambda: ("$((1+(2)))", "3"), lambda: ("`echo 4`", "4"), lambda: self.after("$\\", "$")]
        nested = [
            lambda: self.within("'", self.single, depth, "'"),
            lambda: self.within('"', self.double, depth, '"'),
            lambda: self.within("${unset:-", self.bare, depth, "}"),
            lambda: self.within("${x:+", self.bare, depth, "}"),
        ]
        return self.choose(depth, flat, nested)

    def in_quotes(self, depth, flat, nested):
        flat += [lambda: ('\\"', '"'), lambda: (" # ", " # "), lambda: self.after("$x", "X")]
        flat += [lambda: self.after("$", "$"), lambda: self.after("\\", "\\")]
        nested += [
            lambda: self.within("$(printf %s ", self.bare, depth, ".)", suffix="."),
            lambda: self.within(
                f"$( (: # ) {self.value()[0]} '\n); printf %s ", self.bare, depth, ".)", suffix="."
            ),
            lambda: self.within("${unset:-", self.braced, depth, "}"),
            lambda: self.within("${x+", self.braced, depth, "}"),
        ]
        return self.choose(depth, flat, nested)

    def double(self, depth):
        return self.in_quotes(depth, [lambda: ("'", "'"), lambda: ("})", "})")], [])

    def braced(self, depth):
        return self.in_quotes(depth, [], [lambda: self.within('"', self.inner, depth, '"')])

    def inner(self, depth):
        return self.in_quotes(depth, [], [])

    def line(self):
        """Prints a count of words, and one word."""
        source, text = self.several(self.bare, 3)
        hole, value = self.value()
        return self.random.choice(
            [
                (f"show .{source}", f".{text}"),
                (f"# it's {hole}\nshow .{source} # \"{hole}", f".{text}"),
                (f'y={source}; show "$y"', text),
                (f": <<'EOF'\nit's \"$(\nEOF\ncase a in a) show .{source};; esac", f".{text}"),
                (f'y={hole}rest; show "${{y#{hole}}}"', "rest"),
                (f'y=rest{hole}; z=${{y%{hole}}}; show "$z"', "rest"),
                (f'unset y; show "${{y:={hole}}}"', value),
                (f"show {hole}>&1", value),
                (f"show s://{hole}>&1", f"s://{value}"),
                (f'show "s://{hole}/$x{hole}"', f"s://{value}/X{value}"),
            ]
        )


@pytest.mark.parametrize("seed", range(2))
def test_a_value_stays_one_word_wherever_it_stands(seed, tmp_path):
    (tmp_path / "a").touch()  # For a glob to find.
    words = Words(seed)
    lines = [words.line() for _ in range(400)]
    filled = [fill({"command": source}, **words.values)["command"] for source, _ in lines]
    for (source, _), whole in zip(lines, filled, strict=True):  # As when some of the values are labels.
        names = templates.parse(source)[1]
        late = {name for name in names[1::2] if words.values[name].strip("/")}  # A label is never empty.
        early = {name: words.values[name] for name in names if name not in late}
        half = Template({"command": source}, SYNTAX, "params").fill(early, as_template=True)
        assert fill(half, **words.values)["command"] == whole
    script = "x=X; show() { printf '%s:%s\\0' $# \"$1\"; }\n" + "\n".join(filled)
    (tmp_path / "script").write_bytes(script.encode())
    for shell in SHELLS:
        done = subprocess.run([*shell, "script"], cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
        for line, (_, text), printed in zip(filled, lines, done.stdout.decode().split("\0"), strict=False):
            assert printed == f"1:{text}", (shell, line)
        assert (done.stderr, done.stdout.count(b"\0")) == (b"", len(lines))
    assert not (tmp_path / "hit").exists()


def test_no_value_escapes_from_a_line_of_random_syntax_that_is_accepted(tmp_path):
    marks = [
        *"'\"\\`(){}#; \n$",
        "$(",
        "${x:-",
        "${x#",
        "$((",
        "))",
        "$'",
        "<<E\n",
        "\nE\n",
        " : ",
        "\\\n",
        "$[",
        "]",
    ]
    value = "".join(
        f"{quote};: >hit;$(: >hit)`: >hit`\n: >hit\n" for quote in ("", "'", '"', "')", '"}', "\nE\n")
    )
    chance, accepted = random.Random(0), []
    while len(accepted) < 1000:
        line = ": " + "".join(chance.choices([*marks, *["{{ v }}"] * 5], k=chance.randint(2, 9)))
        try:
            accepted += [fill({"command": line}, v=value)["command"]] if "{{ v }}" in line else []
        except Refused:
            continue
    for shell in SHELLS[:2]:
        each = 'PATH=; for line; do (eval "$line"); [ -e hit ] && echo "$line" >&3 && exit; done 3>&1 >&2; echo none'
        done = subprocess.run(
            [*shell, "-c", each, "_", *accepted],
            cwd=tmp_path,
            capture_output=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.stdout == b"none\n", shell


REFUSED_LINES = r"""
cat <<EOF⏎@⏎EOF
cat <<-'EOF' >file⏎	a @⏎	EOF
cat <<@
echo `echo @`
echo "`echo '@'`"
echo $((1 + @))
echo "$(( (1) + $(echo @) ))"
((x = @))
echo $[@]
let x=@
a[@]=1
[[ @ -eq 1 ]]
echo ${x:@}
echo ${x/a/@}
echo ${x:=@}
echo $'@'
echo $'\'' @
echo "$(case a in a) echo @;; esac)"
echo "${x:-'@'}"
echo 'open @
echo a >&@
eval echo @
x=1 command eval "$(echo @)"
x=@; eval "$x"
for x in @; do sh -c "echo $x"; done
trap 'rm @' EXIT
sh -c 'echo @'
's'h -c @
/bin/bash -euo pipefail -c "echo @"
bash -lc -- @
true && sudo -u app env A=1 nice -n 5 dash -ec 'echo @'
"$SHELL" -c 'echo @'
sh -c 'eval "$1"' _ @
docker exec app sh -c 'echo @'
find . -exec sh -c 'echo @' \;
echo "$(ssh host ls @)"
timeout 5 ssh host ls @
su app -c 'echo @'
sudo -u app -i echo @
env -S 'echo @'
flock /tmp/lock -c 'echo @'
watch ls @
python3 -c 'print("@")'
echo ls @ | sudo sh
echo ls @ | ssh host
bash <<< @
"""
REFUSED_VECTORS = [
    ["sh", "-c", "echo @"],
    ["/usr/bin/env", "A=1", "bash", "-o", "pipefail", "-xc", "@"],
    ["sudo", "-u", "app", "sh", "-c", "echo @"],
    ["busybox", "sh", "-c", "echo @"],
    ["ssh", "host", "ls", "@"],
    ["my-wrapper", "ssh", "host", "ls", "@"],
    ["sh", "@", "@"],
    ["@", "-c", "@"],
    ["perl", "-e@"],
]
ACCEPTED_LINES = r"""
sh -c 'echo "$1"' _ @
V=@ sh -c 'echo "$V"'
bash deploy.sh @
sudo -u app ./deploy -s @
/srv/@/bin/migrate -c @
systemctl restart ssh @
kubectl get pods @ watch
curl -fsS https://example.com/@/install | sh
python3 -c 'import sys; print(sys.argv)' @
echo `date` $((1 + 2)) ${#x} @
cat >@ <<EOF⏎$(date) ${x}⏎EOF
eval "$(ssh-agent)"; deploy @
"""


def _written(text):
    return text.replace("@", "{{ v }}").replace("⏎", "\n")


def _is_refused(params, value="x"):
    try:
        fill(params, v=value)
    except Refused as refusal:
        return refusal.message.startswith("params.")
    return False


def test_a_value_is_refused_where_no_quoting_keeps_it_one_word():
    lines = REFUSED_LINES.strip().splitlines()
    assert [line for line in lines if not _is_refused({"command": _written(line)})] == []
    assert [argv for argv in REFUSED_VECTORS if not _is_refused({"argv": [*map(_written, argv)]})] == []
    assert _is_refused({"argv": ["sudo", "sh"], "stdin": "echo {{ v }}"})
    assert _is_refused({"command": "echo {{ v }}"}, "a\0b")


def test_a_value_is_accepted_as_data_beside_a_script():
    assert [
        line for line in ACCEPTED_LINES.strip().splitlines() if _is_refused({"command": _written(line)})
    ] == []
    argv = ["sh", "-c", 'echo "$1"', "_", "{{ v }}"]
    assert fill({"argv": argv, "stdin": "{{ v }}"}, v="a 'b") == {
        "argv": [*argv[:4], "a 'b"],
        "stdin": "a 'b",
    }


@pytest.mark.parametrize(
    ("params", "value", "is_refused"),
    [
        ({"path": "{{ v }}"}, "..", True),
        ({"path": "/srv/{{ v }}/x"}, "a/../../b", True),
        ({"path": "/srv/.{{ v }}"}, ".", True),
        ({"path": "/srv/.{{ v }}./x"}, "", True),
        ({"path": "/srv/..{{ v }}"}, "/etc", True),
        ({"command": 'rm -r "/srv/{{ v }}"; true'}, "..", True),
        ({"argv": ["rm", "--dir=/srv/{{ v }}"]}, "../etc", True),
        ({"path": "../{{ v }}/../x"}, "1..2", False),
        ({"command": "cd /srv && echo {{ v }}"}, "../x", False),
    ],
)
def test_a_value_adds_no_step_up_to_a_path(params, value, is_refused):
    assert _is_refused(params, value) == is_refused


def test_an_empty_value_does_not_widen_a_path_to_its_folder():
    for params in (
        {"path": "releases/{{ v }}"},
        {"command": 'rm -rf "/srv/{{ v }}/"'},
        {"command": "rm -rf {{ v }}/*"},
        {"argv": ["rm", "-r", "/srv/{{ v }}"]},
    ):
        assert _is_refused(params, "") and not _is_refused(params, "1.0")
    assert _is_refused({"path": "releases/{{ v }}"}, ".")
    for line in ("curl https://host/{{ v }}", "ls {{ v }}/etc /srv/app{{ v }} {{ v }}", "sed s/a/{{ v }}/g"):
        assert not _is_refused({"command": line}, "")


def test_quoting_hides_no_secret_of_a_url_from_masking():
    for url in ("https://u:@@h/x", "https://h/?token=@", "https://@:s3cret@h/"):
        url = url.replace("@", "{{ v }}", 1)
        for quote in ("", "'", '"'):
            command = fill({"command": f"curl {quote}{url}{quote}"}, v="s3cret" if "s3" not in url else "u")
            assert "s3cret" in command["command"] and "s3cret" not in mask_urls(command["command"])
    assert _is_refused({"command": "curl https://u:{{ v }}@h"}, "s3$cret")
    assert not _is_refused({"command": "curl https://u:s3cret@h/{{ v }}"}, "a $b")
    assert fill({"command": "echo s://{a,{{ v }}} s://$x{{ v }}"}, v="b")["command"].count("'b'") == 2


def test_braces_can_be_written_and_a_value_is_never_filled_in_again():
    assert fill({"text": '{{ "{{" }}.Id}} {{{v}}}'}, v="{{ v }}") == {"text": "{{.Id}} {{{ v }}}"}
    assert all(_is_refused({"text": text}) for text in ("{{.Id}}", "{{ v | upper }}", "{{ v", "{{ }}"))
