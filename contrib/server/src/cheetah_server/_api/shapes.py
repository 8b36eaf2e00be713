"""What routes answer with, for OpenAPI. No answer is checked against these at run time; a test does that."""

from dataclasses import fields
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from cheetah_core.protocol import Blob as Blob
from cheetah_core.protocol import Capabilities, Descriptor, FinalStatus, Status
from cheetah_core.protocol import Outcome as Outcome
from cheetah_core.protocol import Record as Record
from cheetah_core.protocol.events import OUR_FAMILIES

from .._access.caller import Role
from .._jobs.request import AgentState, JobStatus, JobStep


def _is(description: str) -> Any:
    return Field(description=description)


Object = dict[str, Any]
_Labels = Annotated[dict[str, str], _is("Given by operators.")]
_Caller = Annotated[str, _is("The name of the token that sent it.")]
_NEXT = _is("To pass as `cursor` for the next page. Null on the last.")


class Fault(TypedDict):
    """Why a request was turned down."""

    code: Annotated[str, _is("Stable, for programs.")]
    message: Annotated[str, _is("For people.")]


class Refusal(TypedDict):
    """The body of every error."""

    error: Annotated[Fault, _is("What is wrong.")]


class Health(TypedDict):
    """The process is up."""

    status: Annotated[Literal["ok"], _is("Always the same.")]
    ca: NotRequired[Annotated[str, _is("The certificate of the server's own authority, in PEM.")]]


class _Scope(TypedDict):
    role: Annotated[Role, _is("What it may do.")]
    actions: Annotated[list[str] | None, _is("The only actions that it may send, if it is limited.")]
    params: Annotated[
        dict[str, dict[str, list[str | list[str] | dict[str, str]]]] | None,
        _is("By action and name, the only params that it may send, with their patterns."),
    ]
    on: Annotated[str | None, _is("A selector for the only agents that it sees, if it is limited.")]
    read_only: Annotated[bool, _is("It may send only actions that change nothing.")]


class Identity(_Scope):
    """The token of a request."""

    token_id: Annotated[str, _is("It is no secret.")]
    name: Annotated[str, _is("Tokens with one name count as one person.")]
    expires_at: Annotated[int | None, _is("Null if it never does.")]


class _Issued(TypedDict):
    id: Annotated[str, _is("To revoke it by. It is no secret.")]
    name: Annotated[str, _is("A join string's is `join`.")]
    uses_left: Annotated[int | None, _is("How many more agents a join string can enrol.")]
    created_by: Annotated[str, _is("The name of the token that made it.")]
    created_at: Annotated[int, _is("When it was made.")]
    expires_at: Annotated[int | None, _is("Null if it never does.")]
    suspended_at: Annotated[int | None, _is("When a restore suspended it, unless it has been resumed.")]


class CallerToken(_Issued, _Scope):
    """A caller's token, without its secret."""

    kind: Annotated[Literal["caller"], _is("Tells it from a join string.")]


class JoinString(_Issued):
    """A join string, without its secret."""

    kind: Annotated[Literal["join"], _is("Tells it from a caller's token.")]
    labels: Annotated[dict[str, str], _is("For the agents that it enrols.")]
    replace: Annotated[str | None, _is("The agent whose name, place and labels it gives, if any.")]


class SignIn(_Issued):
    """A session of the dashboard, which can be revoked by the id in the audit trail."""

    kind: Annotated[Literal["session"], _is("Tells it from a caller's token.")]


class NewToken(CallerToken):
    """A token that has just been made."""

    token: Annotated[str, _is("The secret.")]


class NewJoinString(JoinString):
    """A join string that has just been made."""

    join: Annotated[str, _is("The secret, for `cheetah agent --join`.")]


class ChangedTokens(TypedDict):
    """What a name or an id stood for."""

    tokens: Annotated[list[CallerToken | JoinString | SignIn], _is("Each that has changed.")]


class TokenPage(TypedDict):
    """Tokens and join strings."""

    tokens: Annotated[list[CallerToken | JoinString], _is("Oldest first.")]
    next_cursor: Annotated[str | None, _NEXT]


class Enrolled(TypedDict):
    """A new agent's credential."""

    token: Annotated[str, _is("The secret with which it connects.")]


class Agent(TypedDict):
    """An enrolled agent. What it says of itself is as of its last connection."""

    name: Annotated[str, _is("Given when it enrolled, or was renamed.")]
    online: Annotated[bool, _is("Whether it is connected to any node.")]
    suspended: Annotated[bool, _is("Since a restore, it gets only queries.")]
    labels: _Labels
    enrolled_at: Annotated[int, _is("When it enrolled.")]
    seen_at: Annotated[int | None, _is("When it connected or, if it is offline, was last known to be there.")]
    facts: Annotated[
        dict[str, str | int | bool], _is("Its own claims, such as `os`. They select, and no more.")
    ]
    rotated_at: Annotated[int | None, _is("When its credential was last replaced.")]
    rotation_due: Annotated[bool, _is("It is to replace its credential, and has not yet.")]
    version: Annotated[str | None, _is("Of its core.")]
    platform: Annotated[str | None, _is("Its system and processor.")]
    capabilities: Annotated[Capabilities | dict[str, None], _is("Empty until it has connected.")]
    description: Annotated[str | None, _is("A digest. Agents with the same one have the same actions.")]
    targets: Annotated[dict[str, list[Object]], _is("The open ones, by kind.")]


class DescribedAgent(Agent):
    """An agent with all that it can do."""

    actions: Annotated[list[Descriptor], _is("Whether or not its policy allows them.")]


class AgentPage(TypedDict):
    """The agents that the token sees."""

    agents: Annotated[list[Agent], _is("By name.")]
    next_cursor: Annotated[str | None, _NEXT]


class AgentLabels(TypedDict):
    """All of an agent's labels."""

    labels: _Labels


class RenamedAgent(TypedDict):
    """An agent that has a new name."""

    name: Annotated[str, _is("The new one.")]
    changes: Annotated[list[str], _is("The scopes and approval rules that it has entered or left, in words.")]


class Rotation(TypedDict):
    """How far replacing a credential has got."""

    rotated: Annotated[bool, _is("If false, the old one works until the agent is next in touch.")]


class ResumedAgents(TypedDict):
    """The agents that were suspended, and are not now."""

    agents: Annotated[list[str], _is("Their names.")]


class AuditEntry(TypedDict):
    """One act of administering, approving or cancelling."""

    seq: Annotated[int, _is("Later entries have higher ones.")]
    at: Annotated[int, _is("When it was done.")]
    actor: Annotated[str, _is("A token's name, or `server`.")]
    event: Annotated[str, _is("Such as `agent.revoke`.")]
    subject: Annotated[str, _is("The name or id of what it was done to.")]
    details: Annotated[Object, _is("They depend on the event.")]


class AuditPage(TypedDict):
    """Part of the audit trail."""

    events: Annotated[list[AuditEntry], _is("Newest first.")]
    next_cursor: Annotated[int | None, _NEXT]


class Parser(TypedDict):
    """An entry of the parser registry."""

    engine: Annotated[str, _is("Such as `imprint`.")]
    parser_id: Annotated[str, _is("The definition's name.")]
    version: Annotated[str, _is("The definition's version.")]
    sha256: Annotated[str, _is("Of the definition.")]
    added_by: Annotated[str, _is("A token's name.")]
    added_at: Annotated[int, _is("When it was first added.")]


class ParserPage(TypedDict):
    """Entries of the parser registry."""

    parsers: Annotated[list[Parser], _is("By engine and name, and then oldest first.")]
    next_cursor: Annotated[str | None, _NEXT]


class StoredInput(TypedDict):
    """Input that waits for commands to name it."""

    id: Annotated[str, _is("To give as a command's `input`.")]
    size: Annotated[int, _is("In bytes.")]


class ProgressPage(TypedDict):
    """Part of a command's progress."""

    events: Annotated[list[Object | None], _is("In order. Their keys are the action's own.")]
    after: Annotated[int, _is("The cursor to pass as `after` next time.")]
    done: Annotated[bool, _is("There will be no more.")]


class RevealedCommand(TypedDict):
    """What a held command would really do."""

    action: Annotated[str, _is("Its action's name.")]
    params: Annotated[Object, _is("With their secrets.")]


_LISTED = {
    each.name: Annotated[each.type, _is(each.metadata["description"])]
    for each in fields(Record)
    if each.name
    not in ("params", "payload", "secrets", "description", "capture", "blobs", "streams", "erased")
}
_Summary = TypedDict("_Summary", _LISTED)  # type: ignore[misc]


class ListedCommand(_Summary):
    """A record without its bulky parts."""

    params: Annotated[Object | None, _is("With a mask for each secret. Null if they are long or withheld.")]
    gist: Annotated[str, _is("The params on one short line.")]


class HistoryPage(TypedDict):
    """Part of history."""

    commands: Annotated[list[ListedCommand], _is("Newest first.")]
    next_cursor: Annotated[str | None, _NEXT]


class Halt(TypedDict):
    """Why a job starts no more agents."""

    status: Annotated[JobStatus, _is("What the job ends as.")]
    code: Annotated[str, _is("Stable, for programs.")]
    message: Annotated[str, _is("For people.")]


class JobCounts(TypedDict):
    """How many of a job's agents are in each state."""

    waiting: Annotated[int, _is("Not yet started.")]
    running: Annotated[int, _is("At one of the steps.")]
    succeeded: Annotated[int, _is("Through all the steps.")]
    failed: Annotated[int, _is("Stopped at a step.")]
    skipped: Annotated[int, _is("Never started, as the job was halted.")]


class ListedJob(TypedDict):
    """A job without its agents."""

    id: Annotated[str, _is("The job's.")]
    caller: _Caller
    status: Annotated[JobStatus, _is("Where it stands.")]
    version: Annotated[int, _is("It grows with each change. Pass it as `since` to get only what is newer.")]
    halted: Annotated[Halt | None, _is("Set once it is to start no more agents.")]
    approved_by: Annotated[str | None, _is("If a rule held it.")]
    created_at: Annotated[int, _is("When the server accepted it.")]
    finished_at: Annotated[int | None, _is("When its status became final.")]
    on: Annotated[str, _is("As requested.")]
    batch: Annotated[int | None, _is("As requested.")]
    max_failures: Annotated[int | None, _is("As requested.")]
    queue_ms: Annotated[int | None, _is("As requested.")]
    tags: Annotated[list[str], _is("As requested.")]
    sensitive: Annotated[bool, _is("As requested.")]
    steps: Annotated[list[JobStep], _is("With a mask for each secret.")]
    on_failure: Annotated[list[JobStep], _is("Likewise.")]
    vars: Annotated[
        dict[str, None] | None,
        _is("Variables are filled in already. Not null if each agent's `values` are still to be."),
    ]
    gists: Annotated[list[str], _is("Each step's params on one short line.")]
    on_failure_gists: Annotated[list[str], _is("Likewise.")]
    counts: Annotated[JobCounts, _is("Of all its agents.")]
    cancelled_agents: Annotated[int, _is("How many of those counted as `failed` were stopped by a cancel.")]


class Reason(TypedDict):
    """Why an agent did not succeed in a job."""

    step: Annotated[int, _is("Where it stopped, from 0.")]
    code: Annotated[
        str,
        _is("`step_failed`, `step_unknown`, `step_late`, `agent_not_back`, or the code of the job's halt."),
    ]
    message: Annotated[str, _is("For people.")]


class FilledStep(TypedDict):
    """A step as one agent would get it."""

    step: Annotated[int, _is("Its number, from 0.")]
    params: Annotated[Object, _is("Filled in.")]


class JobAgent(TypedDict):
    """Where one agent stands in a job."""

    name: Annotated[str, _is("The agent's.")]
    state: Annotated[Literal["waiting", "running", "succeeded", "failed", "skipped"], _is("As in `counts`.")]
    commands: Annotated[list[str], _is("One id for each attempt so far.")]
    steps: Annotated[
        list[int], _is("The step of each, from 0. Those of `on_failure` follow the job's `steps`.")
    ]
    reason: Annotated[Reason | None, _is("Set once it has failed, and so while `on_failure` runs.")]
    values: Annotated[
        dict[str, str] | None, _is("Its name and labels as the job began, those that steps use.")
    ]
    filled: NotRequired[
        Annotated[
            list[FilledStep], _is("While the job is held, the steps that use them, unless all pass 16 MiB.")
        ]
    ]


class Job(ListedJob):
    """Steps that run on several agents."""

    agents: Annotated[list[JobAgent], _is("By name. With `since`, only those that have changed.")]


class JobPage(TypedDict):
    """The jobs that the token sees."""

    jobs: Annotated[list[ListedJob], _is("Newest first.")]
    next_cursor: Annotated[int | None, _NEXT]


class RevealedJob(TypedDict):
    """What a held job would really do."""

    steps: Annotated[list[JobStep], _is("With their secrets.")]
    on_failure: NotRequired[Annotated[list[JobStep], _is("Likewise.")]]
    agents: NotRequired[Annotated[list[JobAgent], _is("If the steps differ between them.")]]


class GridColumn(TypedDict):
    """One step of a job."""

    name: Annotated[str, _is("Its own, or else its action's.")]
    action: Annotated[str, _is("Its action's name.")]
    gist: Annotated[str, _is("Its params on one short line.")]
    retries: Annotated[int, _is("As requested.")]
    on_failure: Annotated[bool, _is("It runs only where an earlier step failed.")]


class Attempt(TypedDict):
    """One command of a job. Its record has the rest."""

    id: Annotated[str, _is("The command's.")]
    status: Annotated[Status, _is("As in its outcome.")]
    exit_code: Annotated[int | None, _is("The program's, if the action ran one.")]
    error: Annotated[Fault | None, _is("Why it was not applied.")]
    created_at: Annotated[int, _is("When the job made it.")]
    finished_at: Annotated[int | None, _is("When its status became final.")]


_Ended = Literal["succeeded", "failed", "cancelled", "unknown"]


class GridCell(TypedDict):
    """One step on one agent."""

    state: Annotated[
        Literal["waiting", "running", "retrying", "restarting", "skipped"] | _Ended,
        _is("`retrying` pauses before another attempt, and `restarting` waits for the agent to come back."),
    ]
    attempts: Annotated[list[Attempt], _is("Oldest first.")]


class GridRow(TypedDict):
    """One agent of a job."""

    name: Annotated[str, _is("The agent's.")]
    state: Annotated[AgentState, _is("While `recovering` it has failed, and runs `on_failure`.")]
    reason: Annotated[Reason | None, _is("Why it did not succeed.")]
    due_at: Annotated[int | None, _is("When its next attempt starts, or by when it has to be back.")]
    cells: Annotated[list[GridCell | None], _is("One for each column. Null if it has not come to that step.")]


class JobGrid(TypedDict):
    """Part of a job, as agents by steps."""

    job: Annotated[ListedJob, _is("As it stands.")]
    counts: Annotated[dict[AgentState, int], _is("Of all its agents, by the states that rows have.")]
    columns: Annotated[list[GridColumn], _is("Its `steps`, and then its `on_failure`.")]
    rows: Annotated[list[GridRow], _is("By name.")]
    next_cursor: Annotated[str | None, _NEXT]


class ResultGroup(TypedDict):
    """Agents on which a step ended alike."""

    state: Annotated[_Ended, _is("As in a cell.")]
    status: Annotated[FinalStatus, _is("Their commands'.")]
    exit_code: Annotated[int | None, _is("The program's, if the action ran one.")]
    error: Annotated[Fault | None, _is("Why they were not applied.")]
    agents: Annotated[list[str], _is("Their names, in order.")]
    command_id: Annotated[str, _is("One of the commands, for its whole output.")]
    output: Annotated[str, _is("The end of what a program printed, or of another action's payload as JSON.")]
    is_cut: Annotated[bool, _is("There is more than `output` has.")]


class JobGroups(TypedDict):
    """Part of one step's results."""

    groups: Annotated[list[ResultGroup], _is("Those that did not succeed come first, and then the largest.")]
    total: Annotated[int, _is("How many groups there are.")]
    next_cursor: Annotated[int | None, _NEXT]


class CentralVerdict(TypedDict):
    """What the server's policy says."""

    decision: Annotated[Literal["allow", "deny", "hold"], _is("`hold` is for approval.")]
    rule: Annotated[str, _is("The one that decided, such as `token.actions`.")]
    reason: Annotated[str, _is("For people.")]


class LocalVerdict(TypedDict):
    """What the agent says."""

    decision: Annotated[
        Literal["allow", "deny", "fail", "unknown"], _is("`fail` is for a fault, such as a wrong param.")
    ]
    reason: Annotated[str, _is("For people.")]


class DryRunStep(TypedDict):
    """What would become of one step on one agent."""

    action: Annotated[str, _is("The step's.")]
    name: Annotated[str | None, _is("The step's, if it has one.")]
    on_failure: Annotated[bool, _is("It would run only after a failure.")]
    central: Annotated[CentralVerdict, _is("It decides first.")]
    local: Annotated[LocalVerdict, _is("It has the last word.")]


class DryRunAgent(TypedDict):
    """What would become of a job on one agent."""

    name: Annotated[str, _is("The agent's.")]
    online: Annotated[bool, _is("Whether it could be asked.")]
    steps: Annotated[list[DryRunStep], _is("In order.")]


class DryRun(TypedDict):
    """What would become of a job."""

    agents: Annotated[list[DryRunAgent], _is("All that match, by name.")]


class CommandEnding(TypedDict):
    """How a command ended. Its record has the rest."""

    id: Annotated[str, _is("The command's.")]
    action: Annotated[str, _is("Its action's name.")]
    caller: _Caller
    job_id: Annotated[str | None, _is("If it is a step of a job.")]
    status: Annotated[FinalStatus, _is("As in its outcome.")]
    exit_code: Annotated[int | None, _is("The program's, if the action ran one.")]
    partial: Annotated[bool, _is("It was applied, but some of its work failed or may have.")]
    provisional: Annotated[bool, _is("It is `unknown` only until its agent returns.")]
    replaces: Annotated[Literal["unknown"] | None, _is("Set if an earlier event told of its end.")]


class ApprovalRequest(TypedDict):
    """What waits for a second person."""

    id: Annotated[str, _is("The command's or the job's.")]
    kind: Annotated[Literal["command", "job"], _is("Which of them it is.")]
    action: Annotated[str | None, _is("A command's.")]
    caller: _Caller


class JobEnding(TypedDict):
    """How a job ended."""

    id: Annotated[str, _is("The job's.")]
    caller: _Caller
    status: Annotated[JobStatus, _is("A late outcome can change it, and then there is a second such event.")]


class DroppedCount(TypedDict):
    """Events that were lost."""

    source: Annotated[str, _is("A plugin, `native-bridge/NAME`, or `server` for one that broke the rules.")]
    count: Annotated[int, _is("How many, since the last such event.")]


class _Event(TypedDict):
    cursor: Annotated[str, _is("To pass as `after`, for the events that follow this one.")]
    agent: Annotated[str | None, _is("Its name. Null for a job.")]
    time: Annotated[int, _is("When it happened. Events are in the order stored, which may differ.")]


_TYPE = _is("What happened.")
_DATA = _is("It depends on the type.")
_NOT_OURS = WithJsonSchema({"type": "string", "not": {"pattern": rf"^({'|'.join(OUR_FAMILIES)})(\.|$)"}})


class AgentEvent(_Event):
    """An agent has come or gone."""

    type: Annotated[Literal["agent.online", "agent.offline"], _TYPE]
    data: Annotated[dict[str, None], _is("Empty.")]


class CommandEndedEvent(_Event):
    """A command has a final status."""

    type: Annotated[Literal["command.ended"], _TYPE]
    data: Annotated[CommandEnding, _DATA]


class ApprovalRequestedEvent(_Event):
    """A command or a job is held."""

    type: Annotated[Literal["approval.requested"], _TYPE]
    data: Annotated[ApprovalRequest, _DATA]


class JobEndedEvent(_Event):
    """A job has a final status."""

    type: Annotated[Literal["job.ended"], _TYPE]
    data: Annotated[JobEnding, _DATA]


class DroppedEvent(_Event):
    """A plugin or a bridge emitted more than could be taken."""

    type: Annotated[Literal["events.dropped"], _TYPE]
    data: Annotated[DroppedCount, _DATA]


class PluginEvent(_Event):
    """A plugin or a bridge emitted it. It is the agent's word, and as untrusted as a payload."""

    type: Annotated[str, _NOT_OURS, _TYPE]
    data: Annotated[Object, _DATA]


class EventPage(TypedDict):
    """Part of the log of events."""

    events: Annotated[
        list[
            AgentEvent
            | CommandEndedEvent
            | ApprovalRequestedEvent
            | JobEndedEvent
            | DroppedEvent
            | PluginEvent
        ],
        _is("Oldest first."),
    ]
    next: Annotated[str, _is("To pass as `after` next time. It also moves past what a filter left out.")]
