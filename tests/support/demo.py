"""Finds what the demo has played on a stack."""

from tests.support.waiting import wait_until


def demo_session(stack, story):
    def find():
        listed = stack.api.get("/sessions")["items"]
        return next((session for session in listed if session["title"] == story.title), None)

    return wait_until(find, story.title)


def changed_files(stack, session):
    return [file["path"] for file in stack.api.get(f"/sessions/{session['id']}/changes")["files"]]
