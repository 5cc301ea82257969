"""Keys are made at random here, so that no scanner takes this file for a leak."""

import base64
import random
import string

import pytest

from skillsearch.state.credentials import may_hold_credential

HEX = "0123456789abcdef"
UPPER = string.ascii_uppercase + "234567"
MIXED = string.ascii_letters + string.digits
KEYS = {  # the prefix, and the alphabet and length of the rest
    "AWS id": ("AKIA", UPPER, 16),
    "AWS secret": ("", MIXED + "+/", 40),
    "Azure storage": ("", MIXED + "+/", 86),
    "Google": ("AIza", MIXED + "_-", 35),
    "Google OAuth": ("ya29.", MIXED + "_-", 60),
    "OpenAI": ("sk-proj-", MIXED + "_-", 48),
    "Anthropic": ("sk-ant-api03-", MIXED + "_-", 90),
    "Hugging Face": ("hf_", string.ascii_letters, 34),
    "GitHub": ("ghp_", MIXED, 36),
    "GitHub, fine-grained": ("github_pat_", MIXED + "_", 82),
    "GitLab": ("glpat-", MIXED + "_-", 20),
    "npm": ("npm_", MIXED, 36),
    "PyPI": ("pypi-Ag", MIXED + "_-", 70),
    "Slack": ("xoxb-", string.digits + "-", 40),
    "Slack webhook": ("https://hooks.slack.com/services/T0000/B0000/", MIXED, 24),
    "Stripe": ("sk_live_", MIXED, 24),
    "SendGrid": ("SG.", MIXED + "_-", 22),
    "Twilio": ("SK", HEX, 32),
    "Telegram": ("110201543:AA", MIXED + "_-", 33),
    "Cloudflare": ("", MIXED + "_-", 40),
    "Datadog": ("", HEX, 32),
    "Sentry": ("https://", HEX, 32),
    "two-factor seed": ("", UPPER, 32),
}
SECRETS = [
    *(f"-----BEGIN {kind}PRIVATE KEY-----" for kind in ("", "RSA ", "OPENSSH ", "ENCRYPTED ")),
    base64.b64encode(b'{"alg":"none"}').decode() + ".e30.",
    "clone https://ann:swordfish@git.example.com/app.git",
    "postgres://app:sword/fish@db:5432/app",
    "redis://:swordfish@cache",
    "app:swordfish@tcp(db:3306)/app",
    "jdbc:oracle:thin:scott/tiger@db:1521:app",
    "Server=db;User Id=sa;Password=swordfish;",
    "Driver={SQL};UID=sa;PWD=swordfish",
    "https://example.com/export?user=ann&access_token=swordfish",
    "DB_PASS=swordfish",
    "PGPASSWORD=swordfish psql",
    "export STRIPE_KEY='swordfish'",
    "SECRET_KEY = 'swordfish'",
    "JWT_SECRET=correct horse",
    '{"clientSecret": "swordfish"}',
    '{\\"password\\":\\"swordfish\\"}',
    "'password' => 'swordfish',",
    "db:\n  password:\n    swordfish",
    "**Password:** swordfish",
    "<password>swordfish</password>",
    "Authorization: Bearer swordfish",
    f"Authorization: Basic {base64.b64encode(b'ann:fish').decode()}",
    "X-Api-Key: swordfish",
    "Cookie: session=swordfish",
    "curl -u ann:swordfish https://example.com",
    "mysql -u root -pswordfish app",
    "docker login -u ann -p swordfish",
    "deploy --token swordfish",
    "CREATE USER ann IDENTIFIED BY 'swordfish'",
    "my password is swordfish",
    "My Password Is: correct-horse",
    "the password for the staging db is swordfish",
    "the wifi password's swordfish",
    "change the password to swordfish",
    "password hunter2",
    "use password 'swordfish' there",
    "user ann pw Tr0ub4dor",
    "user ann pass hunter2",
    "password for prod P@ssword",
    "log in with ann / hunter2",
    "my pin is 4821",
    "my api key is swordfish",
    "the token is 3f2a-77c1",
    "api key 123e4567-e89b-12d3-a456-426614174000",
    "my seed phrase is apple river moon",
    "mein Passwort ist Schwertfisch",
    "mi contraseña es pezespada",
    "пароль: рыба",
    "我的密码是swordfish",
    "charge 4242424242424242",
    "card 4242 4242 4242 4242 12/29",
    "5555-5555-5555-4444",
    "amex 3782 822463 10005",
    "cvv: 123",
    "ssn 078-05-1120",
]
ORDINARY = [
    "I forgot my password",
    "add a password reset page",
    "how should we hash passwords?",
    "my password is not working",
    "the password is stored in plain text, fix that",
    "the token is expired, refresh it",
    "rotate the api key and update the secrets",
    "how many tokens does this prompt use? max_tokens = 4096",
    "pass the token to the client",
    "use a bearer token with basic authentication",
    "it takes { email: string, password: string }",
    "API_KEY=${API_KEY} and token: ***",
    "the key is to keep it simple",
    "all 120 tests pass now",
    "pin the version of numpy",
    "see https://example.com:8080/docs/getting-started and git@example.com:team/app.git",
    "rename AbstractSingletonProxyFactoryBean in src/components/UserProfile/SettingsPanel2.tsx",
    "order 1234567890123456 from 2024-01-02T03:04:05",
    "session 123e4567-e89b-12d3-a456-426614174000, commit 3f2a77c",
]


@pytest.mark.parametrize(("prefix", "alphabet", "length"), KEYS.values(), ids=KEYS)
def test_a_key_is_found_without_a_label(prefix, alphabet, length):
    chance = random.Random(0)
    keys = [prefix + "".join(chance.choices(alphabet, k=length)) for _ in range(100)]
    assert [key for key in keys if not may_hold_credential(f"why does {key} fail?")] == []


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_found_alone_and_in_a_long_message(secret):
    assert may_hold_credential(secret)
    assert may_hold_credential("Please look at this.\n" * 100 + secret + "\nThanks.")


@pytest.mark.parametrize("message", ORDINARY)
def test_ordinary_talk_is_no_secret(message):
    assert not may_hold_credential(message)


@pytest.mark.parametrize(
    "unit", ["a", "4", " ", "a:", "://", "password ", "pin a ", "token", "mysql x ", "4242 ", "a-"]
)
def test_a_long_repetition_ends(unit):
    """With a quadratic pattern, this would outlast the test's time limit."""
    assert may_hold_credential(unit * (300_000 // len(unit)) + " 4242424242424242")
