"""The prompts that Turnwatch sends to another tool. It stores them, and they are read back."""

from collections.abc import Mapping

from sessions_app.vocabulary import Trigger

RESUME = (
    "[Turnwatch: resume] Your last turn was cut off. Go on from where it stopped. A command that "
    "was running then may have taken effect, so check before you repeat it."
)
_RESULT_TAG = "[Turnwatch: subagent result]"


def restart(children: Mapping[str, str]) -> str:
    """For a root whose subagents cannot be addressed. `children` has their titles by their ids."""
    listed = "".join(f'\n- {child_id} ("{title}")' for child_id, title in children.items())
    return (
        "[Turnwatch: resume] These subagents ended without a result. Have each go on from where it "
        "stopped, or else give its task to a new one, and then finish your own. What they ran may "
        f"have taken effect, so check before anything is repeated.\n{listed}"
    )


def subagent_result(child_id: str, title: str, answer: str) -> str:
    return f'{_RESULT_TAG} Subagent {child_id} ("{title}") was restarted and finished:\n\n{answer}'


def trigger_of(prompt: str, synthetic: bool) -> Trigger:
    if prompt.startswith("[Turnwatch: resume]"):
        return Trigger.RESUME
    from_background = synthetic and prompt.startswith(("<subagent", "<task"))
    is_result = from_background or prompt.startswith(_RESULT_TAG)
    return Trigger.SUBAGENT_RESULT if is_result else Trigger.PROMPT
