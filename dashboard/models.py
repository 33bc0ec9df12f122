from dashboard.access.models import AccessEvent, ApiToken, SignInLink

__all__ = ["AccessEvent", "ApiToken", "SignInLink"]
