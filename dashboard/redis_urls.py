"""REDIS_URL is written for redis-py. Celery reads the same URL differently."""

from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from sessions_app.config.errors import WrongValue


def check(url: str) -> None:
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise WrongValue("REDIS_URL", "must start with redis://, rediss:// or unix://.")
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018  # Raises unless it is a number.
    except ValueError:
        cause = "is not a valid URL. Percent-encode any special characters in the password."
        raise WrongValue("REDIS_URL", cause) from None
    database = parts.path.strip("/")
    if parts.scheme != "unix" and database and not database.isdecimal():
        raise WrongValue("REDIS_URL", "must end with a database's number, or with none.")
    if "decode_responses" in dict(parse_qsl(parts.query)):
        raise WrongValue("REDIS_URL", "cannot have decode_responses, since our messages are bytes.")
    if parts.query:
        _check_options(url)


def for_celery(url: str) -> str:
    """Keeps the place, the login, the database and TLS. Celery fails on any other option."""
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    user, password = (
        quote(unquote(given) if given else options.get(name, ""), safe="")
        for name, given in (("username", parts.username), ("password", parts.password))
    )
    login = f"{user}:{password}@" if user or password else ""
    if parts.scheme == "unix":
        database = f"?virtual_host={options['db']}" if "db" in options else ""
        return f"redis+socket://{login}{parts.path}{database}"
    path = f"/{options['db']}" if "db" in options else parts.path
    address = f"{parts.scheme}://{login}{parts.netloc.rpartition('@')[2]}{path}"
    if parts.scheme == "redis":
        return address
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    # Without `ssl_cert_reqs`, Celery would accept any certificate.
    return f"{address}?{urlencode({'ssl_cert_reqs': 'required'} | tls)}"


def _check_options(url: str) -> None:
    import redis  # Only here, so that `up` usually stays without it.

    try:
        redis.ConnectionPool.from_url(url).make_connection()  # Opens no socket.
    except (TypeError, ValueError, redis.RedisError) as error:
        raise WrongValue("REDIS_URL", f"has an option that redis-py refuses: {error}") from None
