"""Lays the settings over a request: our defaults, then the provider's, then the variant's."""

from sessions_app.config.schema import Variant
from sessions_app.vocabulary import ErrorKind
from workers.providers.errors import ProviderError
from workers.providers.request import Target
from workers.providers.wire_json import Json, merged

# These grow with the conversation. They go last, so that the bytes before them never change.
GROWING = ("messages", "input", "contents")


def body_options(target: Target) -> Json:
    return merged(target.provider.body, _variant(target).body)


def header_options(target: Target) -> dict[str, str]:
    given = [*target.provider.headers.items(), *_variant(target).headers.items()]
    return {name.lower(): value for name, value in given}


def with_options(body: Json, target: Target) -> Json:
    options = body_options(target)
    if isinstance(options.get("tools"), list):
        # A hosted tool joins ours. Replacing them would leave the session unable to work.
        options["tools"] = [*body.get("tools", []), *options["tools"]]
    return dict(sorted(merged(body, options).items(), key=lambda entry: entry[0] in GROWING))


def _variant(target: Target) -> Variant:
    if not target.variant:
        return Variant()
    if target.variant not in target.provider.variants:
        sentence = f"The provider {target.provider_name} has no variant named {target.variant}."
        raise ProviderError.of(ErrorKind.INVALID_REQUEST, sentence, sentence=sentence)
    return target.provider.variants[target.variant]
