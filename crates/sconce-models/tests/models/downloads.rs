//! Downloads, from a small Hub of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::folders::tiny_model;
use crate::{command, data, run};

const COMMIT: &str = "0123456789012345678901234567890123456789";

#[derive(Default)]
struct State {
    /// The revision of each request.
    revisions: Vec<String>,
    damages_weights: bool,
    /// How many of the next downloads break off halfway.
    cuts: usize,
    /// The token that a request needs.
    token: Option<&'static str>,
    /// What stands in each file's `ETag`, in place of its hash.
    tag: Option<&'static str>,
}

/// Serves a tiny model as `owner/model`, and gives its address.
fn serve(state: Arc<Mutex<State>>) -> String {
    let (listener, model) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tiny_model(&json!({"pooling_mode": "cls"})));
    let address = format!("http://{}", listener.local_addr().unwrap());
    let files =
        ["config.json", "modules.json", "pool/config.json", "tokenizer.json", "model.safetensors"];
    let mut files = files.map(|file| (file, fs::read(model.path().join(file)).unwrap())).to_vec();
    files.push(("small/tiny.gguf", fs::read(data("gguf/llama2.gguf")).unwrap()));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = lines.take_while(|line| !line.is_empty()).collect::<String>();
            let path = request.split(' ').nth(1).unwrap();
            if let Some(rest) = path.strip_prefix("/owner/renamed/") {
                let head = format!(
                    "Location: /owner/model/{rest}\r\nContent-Length: 0\r\nConnection: close"
                );
                write!(stream, "HTTP/1.1 307 \r\n{head}\r\n\r\n").unwrap();
                continue;
            }
            let path = path.strip_prefix("/owner/model/resolve/");
            let (revision, file) = path.unwrap().split_once('/').unwrap();
            let mut state = state.lock().unwrap();
            state.revisions.push(revision.to_owned());
            let found = files.iter().find(|it| it.0 == file);
            let (status, mut body) = found.map_or((404, Vec::new()), |it| (200, it.1.clone()));
            let hash: String =
                Sha256::digest(&body).iter().map(|byte| format!("{byte:02x}")).collect();
            if state.damages_weights && file == "model.safetensors" {
                *body.last_mut().unwrap() ^= 1;
            }
            let is_refused =
                state.token.is_some_and(|token| !request.contains(&format!("Bearer {token}")));
            let (status, hash) =
                (if is_refused { 401 } else { status }, state.tag.unwrap_or(&hash));
            let head = format!(
                "HTTP/1.1 {status} \r\nETag: \"{hash}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            body.retain(|_| request.starts_with("GET"));
            if !body.is_empty() && state.cuts > 0 {
                state.cuts -= 1;
                body.truncate(body.len() / 2);
            }
            stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
        }
    });
    address
}

fn embed(hub: &str, cache: &Path, offline: &str) -> Result<String, String> {
    let mut command = command("embed", &["up", "--model", "owner/model", "--revision", "v1"]);
    command.env("HF_ENDPOINT", hub).env("NO_PROXY", "127.0.0.1").env("HF_HUB_CACHE", cache);
    run(command.env("HF_HUB_OFFLINE", offline).env_remove("HOME").env_remove("HF_TOKEN"))
}

#[test]
fn files_come_whole_from_one_commit_and_open_offline() {
    let state = Arc::new(Mutex::new(State { damages_weights: true, ..State::default() }));
    let (hub, cache) = (serve(state.clone()), tempfile::tempdir().unwrap());
    let fails = |offline, word: &str| {
        let message = embed(&hub, cache.path(), offline).unwrap_err();
        assert!(message.contains(word), "{message}");
    };
    fails("1", "HF_HUB_OFFLINE");
    assert!(state.lock().unwrap().revisions.is_empty());
    fails("0", "wrong size or hash");
    state.lock().unwrap().damages_weights = false;
    let expected = embed(&hub, cache.path(), "0").unwrap();

    let folder = cache.path().join("models--owner--model");
    fs::write(folder.join("snapshots").join(COMMIT).join("model.safetensors"), "cut").unwrap();
    fails("0", "was removed");
    assert_eq!(embed(&hub, cache.path(), "0").unwrap(), expected);
    let mut revisions = std::mem::take(&mut state.lock().unwrap().revisions);
    revisions.dedup();
    assert_eq!(revisions, ["v1", COMMIT]);

    fs::remove_dir_all(folder.join(".no_exist")).unwrap();
    assert_eq!(embed(&hub, cache.path(), "True").unwrap(), expected);
    assert!(state.lock().unwrap().revisions.is_empty());
}

#[test]
fn a_gguf_file_is_fetched_alone_and_opens_offline() {
    let (hub, cache) = (serve(Arc::default()), tempfile::tempdir().unwrap());
    let generate = |model: &str, offline| {
        let mut command = command("generate", &["the", "--max-tokens", "4", "--model", model]);
        command
            .env("HF_ENDPOINT", &hub)
            .env("NO_PROXY", "127.0.0.1")
            .env("HF_HUB_CACHE", cache.path());
        run(command.env("HF_HUB_OFFLINE", offline).env_remove("HOME").env_remove("HF_TOKEN"))
    };
    let expected = generate(&data("gguf/llama2.gguf"), "1").unwrap();
    for offline in ["0", "1"] {
        assert_eq!(generate("owner/model:small/tiny.gguf", offline).unwrap(), expected);
    }
    assert!(generate("owner/model:other.gguf", "0").unwrap_err().contains("has no other.gguf"));
    assert!(
        generate("owner/model:../up.gguf", "0").unwrap_err().contains("outside its repository")
    );
}

#[test]
fn a_cache_that_cannot_be_written_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = embed(&serve(Arc::default()), file.path(), "0").unwrap_err();
    assert!(message.contains(file.path().to_str().unwrap()), "{message}");
}

#[test]
fn a_private_model_that_was_renamed_comes_through_a_broken_connection() {
    let hub =
        serve(Arc::new(Mutex::new(State { cuts: 1, token: Some("secret"), ..State::default() })));
    let embed = |saved: &str, variables: &[(&str, &str)]| {
        let (home, mut command) =
            (tempfile::tempdir().unwrap(), command("embed", &["up", "--model", "owner/renamed"]));
        fs::write(home.path().join("token"), saved).unwrap();
        command.env_clear().envs(
            std::env::vars().filter(|it| !it.0.starts_with("HF_") && !it.0.starts_with("HUGGING")),
        );
        command.env("HF_ENDPOINT", &hub).env("NO_PROXY", "127.0.0.1").env("HF_HOME", home.path());
        run(command.envs(variables.iter().copied()))
    };
    assert_eq!(embed("secret\n", &[]).unwrap(), embed("stale", &[("HF_TOKEN", "secret")]).unwrap());
    for refused in [embed("", &[]), embed("secret", &[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")])] {
        assert!(refused.unwrap_err().contains("set HF_TOKEN"));
    }
}

#[test]
fn a_server_cannot_name_a_path() {
    let (state, cache) =
        (State { tag: Some("../../escaped"), ..State::default() }, tempfile::tempdir().unwrap());
    let message = embed(&serve(Arc::new(Mutex::new(state))), cache.path(), "0").unwrap_err();
    assert!(message.contains("HF_ENDPOINT") && !cache.path().join("escaped").exists(), "{message}");
}
