//! Requests to the Hugging Face Hub, or to the server that `HF_ENDPOINT` names.

use std::fs;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::hub::{Fault, Listing, Version};
use super::{cache, variables};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const MOST_REDIRECTS: u32 = 10;

pub(super) struct Server {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

impl Server {
    pub(super) fn new() -> Self {
        // rustls prefers aws-lc for its post-quantum key exchange, but that takes minutes to compile.
        #[allow(deprecated)]
        let ciphers = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let tls = tls.unversioned_rustls_crypto_provider(ciphers);
        let origin =
            variables::text("HF_HUB_USER_AGENT_ORIGIN").map(|name| format!("; origin/{name}"));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(MOST_REDIRECTS)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_per_read(Some(Duration::from_secs(300)))
            .user_agent(format!(
                "sconce/{}{}",
                env!("CARGO_PKG_VERSION"),
                origin.unwrap_or_default()
            ));
        let endpoint =
            variables::text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        Self {
            agent: config.build().into(),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token(),
        }
    }

    /// Asks which version of a file a revision has.
    pub(super) fn list(&self, [name, revision, file]: [&str; 3]) -> Result<Listing, Fault> {
        let mut url = self.url([name, revision, file]);
        // A redirect within the Hub leads to the answer. One to a store of large files is the answer.
        for _ in 0..MOST_REDIRECTS {
            let response =
                self.authorized(self.agent.head(&url)).config().max_redirects(0).build().call();
            let response = response.map_err(|cause| Fault::Unreachable(cause.to_string()))?;
            let header =
                |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
            let is_redirect = response.status().is_redirection();
            if let Some(path) = header("location")
                .filter(|it| is_redirect && it.starts_with('/') && !it.starts_with("//"))
            {
                let host_end = url.match_indices('/').nth(2).map_or(url.len(), |slash| slash.0);
                url.replace_range(host_end.., path);
                continue;
            }
            let commit = header("x-repo-commit").map(str::to_owned);
            if response.status() == 404
                && header("x-error-code").is_none_or(|code| code == "EntryNotFound")
            {
                return Ok(Listing { commit, version: None });
            }
            check(&response)?;
            let tag = header("x-linked-etag").or(header("etag")).unwrap_or_default();
            let len = header("x-linked-size").or(header("content-length").filter(|_| !is_redirect));
            let tag = tag.trim_start_matches("W/").trim_matches('"').to_owned();
            return Ok(Listing {
                commit,
                version: Some(Version { tag, len: len.and_then(|it| it.parse().ok()) }),
            });
        }
        Err(Fault::Other("the server redirects without end".to_owned()))
    }

    pub(super) fn open(&self, place: [&str; 3]) -> Result<impl Read + use<>, Fault> {
        let response = self.authorized(self.agent.get(self.url(place))).call();
        let response = response.map_err(|cause| Fault::Temporary(cause.to_string()))?;
        check(&response).map(|()| response.into_body().into_reader())
    }

    fn url(&self, [name, revision, file]: [&str; 3]) -> String {
        let escaped = |part| utf8_percent_encode(part, ESCAPED).to_string();
        let file = Vec::from_iter(file.split('/').map(escaped)).join("/");
        format!("{}/{name}/resolve/{}/{file}", self.endpoint, escaped(revision))
    }

    fn authorized<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }
}

fn check(response: &Response<Body>) -> Result<(), Fault> {
    let (status, code) = (response.status(), response.headers().get("x-error-code"));
    match status.as_u16() {
        ..=399 => Ok(()),
        _ if code.is_some_and(|code| code == "RevisionNotFound") => {
            Err(Fault::Other("it has no such revision".to_owned()))
        }
        401 | 403 | 404 => Err(Fault::NoAccess),
        408 | 429 | 500.. => Err(Fault::Temporary(format!("the server answered {status}"))),
        _ => Err(Fault::Other(format!("the server answered {status}"))),
    }
}

/// `HF_TOKEN`, or the one that `hf auth login` saved.
fn token() -> Option<String> {
    let saved = || {
        let path = variables::path("HF_TOKEN_PATH").unwrap_or_else(|| cache::home().join("token"));
        Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    variables::text("HF_TOKEN")
        .or_else(saved)
        .filter(|_| !variables::is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}
