//! The completions, in a real shell.

use std::process::Command;

#[test]
fn bash_completes_a_flag_of_a_command() {
    let script = r#"source <("$0" completion bash); COMP_WORDS=(warmlog run --seed-f) COMP_CWORD=2
        _warmlog warmlog --seed-f run; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_warmlog")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--seed-from\n", "{output:?}");
}
