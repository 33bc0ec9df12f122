"""Why the record declined a request. The message is fit to show, and nothing has changed."""


class Refused(Exception):
    status = 400


class NotFound(Refused):
    status = 404


class Conflict(Refused):
    status = 409


class NothingToDo(Conflict):
    """What was asked for is done already, or no longer applies."""


class TooLarge(Refused):
    status = 413


class Invalid(Refused):
    status = 422
