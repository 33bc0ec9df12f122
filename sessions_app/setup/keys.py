"""A key that was typed into Settings is kept sealed, so that reading the file does not show it.

The seal takes the installation's secret key, and holds the address that the key was given for.
"""

import base64
import json
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils.crypto import salted_hmac

from sessions_app.config.schema import Provider
from sessions_app.config.vendors import vendor_of

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Unusable(Exception):
    """The message is a sentence that says how to mend it."""


def seal(key: str, provider: Provider) -> str:
    return _cipher().encrypt(json.dumps([key, _address(provider)]).encode()).decode()


def unseal(provider: Provider) -> str:
    from cryptography.fernet import InvalidToken

    try:
        key, address = json.loads(_cipher().decrypt(provider.api_key_sealed.encode()))
    except InvalidToken:
        raise Unusable(
            "The saved key cannot be opened. Give every process the same TURNWATCH_SECRET_KEY, "
            "or enter the key again in Settings."
        ) from None
    if address != _address(provider):
        raise Unusable("The saved key is for another address. Enter it again in Settings.")
    return str(key)


def _address(provider: Provider) -> str:
    return provider.base_url.rstrip("/") or vendor_of(provider).name


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet  # Slow to import, and most keys are in variables.

    derived = salted_hmac("turnwatch.provider-keys", "", settings.SECRET_KEY, algorithm="sha256")
    return Fernet(base64.urlsafe_b64encode(derived.digest()))
