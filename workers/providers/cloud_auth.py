"""Credentials that a cloud's own library finds and refreshes: AWS SigV4 and Google OAuth.

Those libraries are slow to import and they block, so all of this runs off the event loop.
"""

import asyncio
import threading
from typing import Any

from sessions_app.vocabulary import ErrorKind
from workers.providers.endpoints import Endpoint
from workers.providers.errors import ProviderError

GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
NO_AWS = (
    "There are no AWS credentials: set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, "
    "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)
NO_GOOGLE = (
    "There are no Google credentials: set GOOGLE_APPLICATION_CREDENTIALS, "
    "or run gcloud auth application-default login."
)


class CloudAuth:
    def __init__(self) -> None:
        self._credentials: dict[str, Any] = {}
        self._locks = {"aws": threading.Lock(), "google": threading.Lock()}

    async def headers(self, endpoint: Endpoint, body: bytes) -> dict[str, str]:
        return await asyncio.to_thread(self._headers, endpoint, body) if endpoint.cloud else {}

    def forget(self) -> None:
        """After a rejection, so that a renewed login is found without a restart."""
        self._credentials = {}

    def _headers(self, endpoint: Endpoint, body: bytes) -> dict[str, str]:
        with self._locks[endpoint.cloud]:
            return self._aws(endpoint, body) if endpoint.cloud == "aws" else self._google()

    def _aws(self, endpoint: Endpoint, body: bytes) -> dict[str, str]:
        from botocore import exceptions
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.session import Session

        try:
            found = self._credentials.get("aws") or Session().get_credentials()
            if found is None:
                raise exceptions.NoCredentialsError
            self._credentials["aws"] = found
            frozen = found.get_frozen_credentials()
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise _unreachable(error) from error
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise ProviderError.of(ErrorKind.AUTH, str(error), sentence=NO_AWS) from error
        request = AWSRequest("POST", endpoint.url, endpoint.headers, body)
        SigV4Auth(frozen, "bedrock", endpoint.region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def _google(self) -> dict[str, str]:
        import google.auth
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        try:
            found: Any = self._credentials.get("google") or google.auth.default([GOOGLE_SCOPE])[0]
            self._credentials["google"] = found
            if not found.valid:
                found.refresh(Request())
            found.apply(headers)
        except exceptions.DefaultCredentialsError as error:
            raise ProviderError.of(ErrorKind.AUTH, str(error), sentence=NO_GOOGLE) from error
        except exceptions.GoogleAuthError as error:
            if isinstance(error, exceptions.TransportError) or error.retryable:
                raise _unreachable(error) from error
            raise ProviderError.of(ErrorKind.AUTH, str(error)) from error
        return headers


def _unreachable(error: Exception) -> ProviderError:
    sentence = "The service that issues the provider's credentials could not be reached."
    return ProviderError.of(ErrorKind.TRANSPORT, str(error), transient=True, sentence=sentence)
