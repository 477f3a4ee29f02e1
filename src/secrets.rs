//! Recognizes credentials: files by name and by content, and variables by name and by value.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A key that starts later in a file is not found.
const MAX_SCANNED_BYTES: u64 = 16 << 10;

/// Credentials, relative to the user's home directory. They are secret in a project too.
#[rustfmt::skip]
pub const SECRET_PATHS: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".config/gcloud",
    ".config/gh", ".config/rclone", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials", ".m2/settings.xml", ".ollama/id_ed25519", ".password-store",
    ".cache/huggingface/token",
];
#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    ".npmrc", ".pypirc", ".pgpass", ".netrc", "_netrc", ".my.cnf", ".htpasswd", ".s3cfg", ".boto",
    ".dockercfg", ".git-credentials", ".vault-token", ".vault_pass", ".dev.vars", ".flaskenv",
    ".secrets", "kubeconfig", ".terraformrc", "credentials", "token.txt",
];
/// A file with one of these names is secret only if it has a credential.
const SETTINGS_NAMES: &[&str] = &["auth.json", "token.json", ".yarnrc.yml", ".git/config"];
/// Projects commit these for their tests.
#[rustfmt::skip]
const FIXTURE_SUFFIXES: &[&str] = &[
    ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".crt", ".npmrc", ".env.test",
    ".env.testing", ".env.development", ".env.ci", ".env.defaults",
];
/// A scan of a whole project does not read these.
#[rustfmt::skip]
const SKIPPED_EXTENSIONS: &[&str] = &[
    "rs", "py", "pyc", "js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "go", "java", "class", "kt",
    "scala", "cs", "c", "h", "cc", "cpp", "hpp", "o", "rb", "php", "swift", "html", "css", "scss",
    "map", "md", "rst", "po", "mo", "png", "jpg", "jpeg", "gif", "svg", "webp", "woff2",
];
/// Git does not show the content of a path that matches one of these, even if it has been deleted.
pub const SECRET_GLOBS: &[&str] = &[
    ".env",
    ".env.local",
    ".env.production",
    "*.pem",
    "*.key",
    "id_rsa",
];
/// A shorter value of a setting is not a credential.
const MIN_CREDENTIAL_BYTES: usize = 16;
const SECRET_PREFIXES: &[&str] = &[
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".env.",
    ".env-",
    ".env_",
];
#[rustfmt::skip]
const SECRET_EXTENSIONS: &[&str] = &[
    "env", "envrc", "pem", "key", "p12", "pfx", "p8", "ppk", "jks", "keystore", "kdbx", "tfstate",
    "tfvars", "kubeconfig",
];
/// A file of data, as opposed to source code, is secret if its name starts with one of these.
const SECRET_STEMS: &[&str] = &[
    "credentials",
    "secrets",
    "secret.",
    "client_secret",
    "service-account",
    "service_account",
    "serviceaccount",
    "api_key",
    "api-key",
    "apikey",
];
const DATA_EXTENSIONS: &[&str] = &[
    "json",
    "yaml",
    "yml",
    "toml",
    "ini",
    "xml",
    "txt",
    "csv",
    "conf",
    "cfg",
    "properties",
];
const BACKUP_SUFFIXES: &[&str] = &[
    "~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp",
];
const PUBLIC_MARKERS: &[&str] = &["example", "sample", "template", "dist", "pub"];

#[rustfmt::skip]
const CREDENTIAL_WORDS: &[&str] = &[
    "KEY", "KEYS", "PASS", "PW", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "DSN", "JWT", "CREDS",
    "WEBHOOK", "BEARER",
];
#[rustfmt::skip]
const CREDENTIAL_ENDINGS: &[&str] = &[
    "TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "ACCESSKEY",
    "SECRETKEY", "PRIVATEKEY", "CREDENTIAL", "CREDENTIALS",
];
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "hf_",
    "npm_",
    "eyJ",
];
const MIN_TOKEN_BYTES: usize = 20;

pub fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_data = !is_source_or_media(&name) && !has_public_marker(&name);
    is_secret_file_name(&name)
        || is_credential_directory(path)
        || (is_data && path.parent().is_some_and(is_secret_data_directory))
}

/// Returns true if `path` and everything under it is secret.
fn is_credential_directory(path: &Path) -> bool {
    path.ancestors()
        .any(|ancestor| SECRET_PATHS.iter().any(|secret| ancestor.ends_with(secret)))
}

/// Returns true if the data files in the directory at `path` are secret.
fn is_secret_data_directory(path: &Path) -> bool {
    path.ends_with("secrets") || path.ends_with(".secrets")
}

pub fn is_fixture_name(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    FIXTURE_SUFFIXES
        .iter()
        .any(|suffix| bytes.ends_with(suffix.as_bytes()))
}

pub fn is_secret_file_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = BACKUP_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(&name);
    let name = name.trim_start_matches('#');
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_secret_data = DATA_EXTENSIONS.contains(&extension)
        && SECRET_STEMS
            .iter()
            .any(|stem| name.trim_start_matches('.').starts_with(stem));
    let is_secret = is_secret_data
        || SECRET_NAMES.contains(&name)
        || SECRET_EXTENSIONS.contains(&extension)
        || SECRET_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix));
    is_secret && !has_public_marker(name)
}

/// `.env.dist.local` is a user's copy of `.env.dist`.
fn has_public_marker(name: &str) -> bool {
    let mut parts = name.split(['.', '-', '_']).skip(1);
    !name.ends_with(".local") && parts.any(|part| PUBLIC_MARKERS.contains(&part))
}

pub fn is_source_or_media(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| SKIPPED_EXTENSIONS.contains(&extension))
}

/// Returns true if a file of this name is more likely than others to have secret content.
pub fn has_suspicious_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["key", "priv", "auth", "token", "cert", "yarnrc"]
        .iter()
        .any(|part| name.contains(part))
}

/// Returns true if `path` is a regular file with a private key, or a settings file with a credential.
pub fn has_secret_content(path: &Path) -> bool {
    let mut bytes = Vec::new();
    let read_start = |file: File| file.take(MAX_SCANNED_BYTES).read_to_end(&mut bytes);
    if !path.is_file() || File::open(path).and_then(read_start).is_err() {
        return false;
    }
    let text = String::from_utf8_lossy(&bytes);
    let is_settings_file = SETTINGS_NAMES.iter().any(|name| path.ends_with(name));
    text.lines().any(starts_private_key)
        || (is_settings_file && text.split(['\n', ',', '{']).any(is_credential_setting))
}

/// Source code that only mentions a header has text before it, and no key after it.
fn starts_private_key(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}').trim();
    let is_header = line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY");
    let is_embedded = line
        .split_once("PRIVATE KEY-----")
        .is_some_and(|(before, after)| {
            let has_encoded_key = after
                .strip_prefix("\\n")
                .is_some_and(|key| key.starts_with(char::is_alphanumeric));
            has_encoded_key || (after.is_empty() && before.contains("=\"-----BEGIN"))
        });
    is_header
        || is_embedded
        || line.starts_with("PuTTY-User-Key-File-")
        || line.starts_with("AGE-SECRET-KEY-1")
}

/// Returns true for `name = value` or `"name": "value"` with a credential. A translated label, as
/// in `"password": "Your password"`, is none.
pub fn is_credential_setting(setting: &str) -> bool {
    let Some((name, value)) = setting.split_once([':', '=']) else {
        return false;
    };
    let value = value.trim_matches(|c: char| c.is_whitespace() || "\"'}".contains(c));
    let is_opaque = value.is_ascii()
        && !value.contains([' ', '$'])
        && (value.len() >= MIN_CREDENTIAL_BYTES || value.contains(|c: char| c.is_ascii_digit()));
    let is_http_login = value.starts_with("http") && has_credential_value(value);
    let is_login_header = value.to_ascii_lowercase().starts_with("authorization:");
    let is_named = is_credential(name, "") && is_opaque;
    is_named || is_http_login || is_login_header || has_token_prefix(value)
}

fn has_token_prefix(value: &str) -> bool {
    value.len() >= MIN_TOKEN_BYTES
        && TOKEN_PREFIXES
            .iter()
            .any(|prefix| value.starts_with(prefix))
}

/// Returns true if a variable or a setting `name` with `value` probably holds a credential.
pub fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_credential_word = |word: &str| {
        CREDENTIAL_WORDS.contains(&word)
            || CREDENTIAL_ENDINGS
                .iter()
                .any(|ending| word.ends_with(ending))
    };
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .any(is_credential_word)
        || name.ends_with("_PWD")
        || has_credential_value(value)
}

fn has_credential_value(value: &str) -> bool {
    let has_user_info = value.split("://").skip(1).any(|rest| {
        rest.split('/')
            .next()
            .is_some_and(|authority| authority.contains('@'))
    });
    let lowercase = value.to_lowercase();
    has_user_info
        || has_token_prefix(value)
        || ["password=", "pwd=", "token=", "accountkey=", "private key"]
            .iter()
            .any(|marker| lowercase.contains(marker))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_classified_by_name() {
        let secret = ".env .ENV.local .env~ .env-production prod.env a/.npmrc .aws/credentials id_rsa.bak tls.key \
            credentials.json config/secrets.yml client_secret_1.json .ssh/config terraform.tfstate.backup \
            secrets/db_password api_key.txt prod.tfvars .flaskenv .env.dist.local";
        for name in secret.split(' ') {
            assert!(has_secret_name(name.as_ref()), "{name}");
        }
        let public = ".env.example .env.local.sample id_rsa.pub secrets.py credentials.rs env key.rs \
            secrets.example.yml package.json keyboard.json environment.yml secrets/mod.rs auth.json";
        for name in public.split(' ') {
            assert!(!has_secret_name(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn settings_are_classified_by_name_and_value() {
        let cases = [
            (r#""password": "hunter2""#, true),
            ("npmAuthToken: abcdefghijklmnopqrst", true),
            ("url = https://user:x@example.com/a.git", true),
            ("extraheader = AUTHORIZATION: basic eA==", true),
            (r#""password": "Your password""#, false),
            (r#""password": "Passwort"}"#, false),
            ("npmAuthToken: ${NPM_TOKEN_FROM_CI}", false),
            ("url = ssh://git@example.com/a.git", false),
        ];
        for (setting, expected) in cases {
            assert_eq!(is_credential_setting(setting), expected, "{setting}");
        }
    }

    #[test]
    fn variables_are_classified_by_name_and_value() {
        let cases = [
            ("PGPASSWORD", "x", true),
            ("TOKEN", "x", true),
            ("SECRET_KEY_BASE", "x", true),
            ("MYSQL_PWD", "x", true),
            ("SSH_AUTH_SOCK", "/run/agent", true),
            ("DATABASE_URL", "postgres://user:x@localhost/app", true),
            ("DATABASE_URL", "postgres://localhost/app", false),
            ("CONNECTION", "Server=a;Password=x", true),
            ("PWD", "/project", false),
            ("GIT_AUTHOR_EMAIL", "a@example.com", false),
            ("TOKENIZERS_PARALLELISM", "false", false),
            ("PATH", "/usr/bin", false),
        ];
        for (name, value, expected) in cases {
            assert_eq!(is_credential(name, value), expected, "{name}={value}");
        }
    }
}
