use super::detect_check;
use crate::workspace::Workspace;

const UNITTEST: &str = "class A(unittest.TestCase):\n    def test_a(self): pass";
const NPM: &str = r#"{"scripts": {"test": "jest"}}"#;

/// The files, the changed paths and the expected command.
type Case = (
    &'static [(&'static str, &'static str)],
    &'static str,
    &'static str,
);

#[test]
fn the_command_follows_the_files_and_the_changes() {
    #[rustfmt::skip]
    let cases: &[Case] = &[
        (&[("a.py", "")], "a.py", ""),
        (&[("Cargo.toml", "")], "", "cargo test --no-fail-fast"),
        (&[("Cargo.toml", "[workspace]\nmembers = []"), ("a/Cargo.toml", "")], "a/src/lib.rs", "cargo test --workspace --no-fail-fast"),
        (&[("test_a.py", "def test_a(): pass")], "", "python3 -m pytest -q"),
        (&[("test_a.py", "assert f(1)"), ("test_b.py", "assert f(2)")], "", "python3 test_a.py && python3 test_b.py"),
        (&[("test_a.py", "print(1)"), ("test_b.py", "def test_b(): pass")], "", "python3 -m pytest -q"),
        (&[("tests.py", "def test_a(): pass")], "", "python3 -m pytest -q tests.py"),
        (&[("manage.py", ""), ("polls/tests.py", UNITTEST)], "polls/models.py", "python3 manage.py test"),
        (&[("a_test.py", UNITTEST), ("env/pyvenv.cfg", "")], "", "env/bin/python -m unittest discover -p '*_test.py'"),
        (&[("package.json", r#"{"scripts": {"test": "jest --watchAll"}}"#)], "", ""),
        (&[("tests/test_a.py", UNITTEST), (".venv/pyvenv.cfg", "")], "", ".venv/bin/python -m unittest discover -s tests"),
        (&[("api/pyproject.toml", "[tool.pytest]"), ("api/src/a/test_a.py", UNITTEST), ("venv/pyvenv.cfg", "")], "api/src/a/b.py", "cd api && ../venv/bin/python -m pytest -q"),
        (&[("package.json", "\u{feff}{\"scripts\":\r\n{\"test\": \"jest\"}}")], "", "npm test"),
        (&[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#)], "", ""),
        (&[("package.json", "{,}")], "", "npm test"),
        (&[("a.test.js", "require('node:test')")], "a.js", "node --test"),
        (&[("pnpm-lock.yaml", ""), ("packages/a b/package.json", NPM)], "", "cd 'packages/a b' && pnpm test"),
        (&[("package.json", NPM), ("test_a.py", "def test_a(): pass")], "a.js", "npm test"),
        (&[("api/go.mod", ""), ("web/package.json", NPM)], "api/a.go web/a.ts", "status=0; (cd api && go test ./...) || status=1; (cd web && npm test) || status=1; exit $status"),
        (&[("api/go.mod", ""), ("web/package.json", NPM)], "README.md", ""),
        (&[("pom.xml", ""), ("mvnw", ""), ("core/pom.xml", "")], "core/src/A.java", "./mvnw test -B"),
        (&[("build.gradle.kts", "")], "", "gradle test --continue"),
        (&[("CMakeLists.txt", "project(a)\nENABLE_TESTING()")], "a.c", "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"),
        (&[("Makefile", "test := 1\r\ncheck: all\r\n")], "a.py", "make check"),
    ];
    for (files, changed_names, expected) in cases {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in *files {
            crate::atomic::write(&directory.path().join(name), content.as_bytes(), None).unwrap();
        }
        let paths: Vec<_> = changed_names
            .split_whitespace()
            .map(|name| directory.path().join(name))
            .collect();
        let check = detect_check(&Workspace::at(directory.path()), &paths);
        assert_eq!(
            check.map(|check| check.command).unwrap_or_default(),
            *expected,
            "{files:?}"
        );
    }
}
