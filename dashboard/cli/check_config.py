import os
import sys

import msgspec

from dashboard.cli.arguments import Parser
from dashboard.data_folder import DataFolder
from sessions_app.config.loading import load_config, warnings_about


def main(arguments: list[str]) -> None:
    Parser("check-config").parse_args(arguments)
    config = load_config(DataFolder.open().path, os.environ)
    for name, provider in config.providers.items():
        if provider.api_key_sealed:
            config.providers[name] = msgspec.structs.replace(provider, api_key_sealed="[redacted]")
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(config)) + b"\n")
    for warning in warnings_about(config, os.environ):
        print(warning, file=sys.stderr)
