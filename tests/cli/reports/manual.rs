//! Shell completions and the man page.

use crate::binary::gpumem;

#[test]
fn every_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(gpumem("completions").arg(shell).run().exits(0).stdout.contains("max-memory"), "{shell}");
    }
    assert!(gpumem("completions csh").run().exits(2).stderr.contains("bash"));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bash and groff: run tests/run"]
fn bash_completes_a_format_and_groff_sets_the_man_page() {
    let folder = super::saved::Folder::new();
    for kind in ["bash", "man"] {
        folder.write(kind, gpumem("completions").arg(kind).run().exits(0).stdout);
    }
    let run = |script: &str| {
        let output =
            std::process::Command::new("bash").args(["-c", script]).current_dir(folder.path()).output();
        let finished = crate::binary::Finished::from(output.unwrap()).exits(0);
        assert_eq!(finished.stderr, "");
        finished.stdout
    };
    let complete =
        ". ./bash; COMP_WORDS=(gpumem probe --format pro); COMP_CWORD=3; _gpumem gpumem pro --format";
    assert_eq!(run(&format!("{complete}; echo \"${{COMPREPLY[@]}}\"")), "prometheus\n");
    let page = run("groff -man -Tascii -P-cbou -ww man");
    for words in ["GPUMEM PROBE", "GPUMEM DIFF", "--tolerance", "Exit codes", "--require 'alloc>=8G'"] {
        assert!(page.contains(words), "{words}: {page}");
    }
}
