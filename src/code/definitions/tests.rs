use super::*;

/// Returns each definition as `Parent.name first-last`.
fn describe_definitions(name: &str, text: &str) -> String {
    let definitions = list_definitions(name.as_ref(), text);
    let describe = |(index, definition): (usize, &Definition)| {
        let name = format_qualified_name(&definitions, index);
        format!("{name} {}-{}", definition.first_line, definition.last_line)
    };
    let descriptions: Vec<_> = definitions.iter().enumerate().map(describe).collect();
    descriptions.join(", ")
}

#[test]
fn definitions_are_found_in_any_language() {
    #[rustfmt::skip]
    let cases = [
        ("a.py", "LIMIT = 1\nclass A(B):\n    \"\"\"\nclass of things\n    \"\"\"\n    async def f(\n        self,\n    ):\n        x = 1\n\n# next\nrun(x)\n", "LIMIT 1-1, A 2-9, A.f 6-9"),
        ("a.rs", "mod b;\nimpl<T> Show for A<T> {\n    pub(crate) const fn f<U>()\n    where\n        U: X,\n    {\n        let x = 1;\n    }\n}\nconst N: u8 = 1;\n", "A 2-9, A.f 3-8, N 10-10"),
        ("a.go", "package a\ntype A struct {\n}\nfunc (a *A) f() error {\n\treturn g(func() {\n\t})\n}\n", "A 2-3, f 4-7"),
        ("a.ts", "export default class A {\n  get<T>(a: T): T {\n    if (a) {\n    }\n    it('x', () => {\n    });\n  }\n}\nexport const g = (a) => {\n}\n", "A 1-8, A.get 2-7, g 9-10"),
        ("a.js", "const fs = require('fs');\nres.send = function send(body) {\n};\nfunction* g() {}\n", "send 2-3, g 4-4"),
        ("A.java", "/*\nclass Comment\n*/\npublic class A {\n  public static List<X> f(int a,\n      int b) throws E {\n    return new X() {\n    };\n  }\n}\n", "A 4-10, A.f 5-9"),
        ("a.c", "int g(void);\nstatic struct node *f(int a)\n{\n\tstruct node *n = 0;\n\twhile (a)\n\t{\n\t}\n}\n", "f 2-8"),
        ("a.cpp", "class A {\npublic:\n  A(int a) : b(a) {}\n  void f() const {\n  }\n};\nvoid A::g() {\n}\n", "A 1-6, A.A 3-3, A.f 4-5, g 7-8"),
        ("a.rb", "module M\n  def self.f(a)\n    a\n  end\nend\n", "M 1-5, M.f 2-4"),
        ("a.kt", "data class A(val x: Int)\nsuspend fun <T> A.f(): T {\n}\n", "A 1-1, f 2-3"),
        ("a.php", "<?php\nfinal class A\n{\n    public function f()\n    {\n    }\n}\n", "A 2-7, A.f 4-6"),
        ("run", "#!/bin/sh\nf() {\n  echo\n}\n", "f 2-4"),
        ("A.MD", "# A\n```\n# no\n```\n## B\nx\n# C\n", "A 1-6, A.B 5-6, C 7-7"),
        ("b.py", "data = 1\ndef f():\n    run(\"it's\", \"\"\"\nx\n\"\"\")  # \"\"\"\ndef g(): pass\n", "data 1-1, f 2-5, g 6-6"),
        ("b.js", "module.exports.run = function (a) {\n  const t = `\nx`;\n};\nexport default {\n  f: function (a) {\n  },\n  g: (a) => {\n  },\n  #h() {\n  }\n}\nexport default () => 1;\nexport default function () {\n}\n", "run 1-4, f 6-7, g 8-9, h 10-11, default 14-15"),
        ("B.java", "@Override public Map.Entry<K, V> f()\n    throws E {\n  a.b(x, y -> {\n  });\n}\n", "f 1-5"),
        ("b.c", "#define N 1\nint f(void)\n{\n\tlist_for_each(p, h) {\n\t}\nout:\n\treturn 0;\n}\nint x;\n", "N 1-1, f 2-8"),
        ("b.rs", "impl<F: Fn() -> u8> A<F> {\n}\n", "A 1-2"),
        ("b.kt", "fun <T> List<T>.second() = this[1]\n", "second 1-1"),
        ("b.rb", "def f\n  a\nrescue E\n  b\nend\n", "f 1-5"),
        ("a.txt", "class of things\n", ""),
    ];
    for (name, text, expected) in cases {
        assert_eq!(describe_definitions(name, text), expected, "{name}");
        let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            describe_definitions(name, &windows_text),
            expected,
            "{name}"
        );
    }
}
