//! A model's chat template, rendered as transformers renders it.

use minijinja::{Environment, context};
use sconce::io::GgufValue;
use sconce::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::python_json::tojson;
use crate::ModelFiles;

/// A template comes with a download, so it gets this many steps, and as many more for each 100 messages.
const FUEL: u64 = 1_000_000;

const NAME: &str = "chat_template";

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user` or `assistant`.
    pub role: String,
    /// What is said.
    pub content: String,
}

impl Message {
    /// `content`, as said by `role`.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }
}

/// The Jinja template that turns a conversation into the text that a model was trained on.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    marks: [Option<String>; 2],
}

impl ChatTemplate {
    /// Reads it from a GGUF file, `chat_template.jinja` or `tokenizer_config.json`.
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let TemplateParts { source, start, end } = TemplateParts::read(files)?;
        let source = source.ok_or_else(|| files.unsupported("has no chat template"))?;
        Self::new(source, [start, end]).map_err(|cause| {
            files.unsupported(format!("has a chat template that cannot be read: {cause}"))
        })
    }

    fn new(source: String, marks: [Option<String>; 2]) -> Result<Self, minijinja::Error> {
        let fault =
            |why: String| minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, why);
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson);
        environment.add_function("raise_exception", move |why: String| Err::<(), _>(fault(why)));
        environment.add_function("strftime_now", move |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now())
                .map_err(|cause| fault(cause.to_string()))
        });
        // These tags only mark the assistant's turns, for training.
        let source = source.replace(" endgeneration ", " endif ");
        let source = source
            .replace("{% generation ", "{% if true ")
            .replace("{%- generation ", "{%- if true ");
        environment.add_template_owned(NAME, source)?;
        Ok(Self { environment, marks })
    }

    /// The text of `messages`, up to where the assistant's next turn starts.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let mut environment = self.environment.clone();
        environment.set_fuel(Some(FUEL * (1 + messages.len() as u64 / 100)));
        let [bos_token, eos_token] =
            self.marks.clone().map(|it| it.map(minijinja::Value::from).unwrap_or_default());
        let values = context! { messages, bos_token, eos_token, add_generation_prompt => true, tools => (), documents => () };
        let text = environment.get_template(NAME).and_then(|template| template.render(values));
        text.map_err(|cause| {
            Error::new(ErrorKind::InvalidArgument, format!("the chat template failed: {cause}"))
        })
    }
}

/// A template's source, and the text of the tokens that start and end a text.
pub(crate) struct TemplateParts {
    pub(crate) source: Option<String>,
    pub(crate) start: Option<String>,
    pub(crate) end: Option<String>,
}

impl TemplateParts {
    pub(crate) fn read(files: &ModelFiles) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Config {
            chat_template: Value,
            bos_token: Value,
            eos_token: Value,
        }
        if let Some(file) = files.gguf()? {
            let tokens = file.need("tokenizer.ggml.tokens", |it| Some(it.clone()))?;
            let token = |id: &GgufValue| {
                tokens
                    .as_array()?
                    .get(usize::try_from(id.as_i64()?).ok()?)?
                    .as_str()
                    .map(str::to_owned)
            };
            return Ok(Self {
                source: file.get("tokenizer.chat_template", |it| it.as_str().map(str::to_owned))?,
                start: file.get("tokenizer.ggml.bos_token_id", token)?,
                end: file.get("tokenizer.ggml.eos_token_id", token)?,
            });
        }
        let config: Config = files.optional_json("tokenizer_config.json")?.unwrap_or_default();
        let text = |it: &Value, field| it.as_str().or(it[field].as_str()).map(str::to_owned);
        let named = config
            .chat_template
            .as_array()
            .and_then(|all| all.iter().find(|it| it["name"] == "default"));
        let own = files.text("chat_template.jinja")?.map(|(_, text)| text);
        Ok(Self {
            source: own
                .map(|it| String::from_utf8_lossy(&it).replace("\r\n", "\n"))
                .or(text(named.unwrap_or(&config.chat_template), "template")),
            start: text(&config.bos_token, "content"),
            end: text(&config.eos_token, "content"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String> {
        let template =
            ChatTemplate::new(source.to_owned(), [Some("<s>".to_owned()), None]).unwrap();
        template.render(&[Message::new("user", " <é> {{ 1 }} ")])
    }

    /// Each text is what transformers gives.
    #[test]
    fn templates_render_as_in_python() {
        let table = [
            ("{{ bos_token }}{{ eos_token }}{{ messages[0].content }}", "<s> <é> {{ 1 }} "),
            ("  {% if add_generation_prompt %}\na\n  {% endif %}\nb\n", "a\nb"),
            ("{{ messages[-1]['content'].strip().split(' ')[0].upper() }}", "<É>"),
            ("{{ messages | tojson }}", r#"[{"role": "user", "content": " <é> {{ 1 }} "}]"#),
            (
                "{{ {'b': [1], 'a': 'é'} | tojson(indent=1, ensure_ascii=true) }}",
                "{\n \"b\": [\n  1\n ],\n \"a\": \"\\u00e9\"\n}",
            ),
            (
                "{% for n in [1, 2][::-1] %}{{ n }}{% break %}{% endfor %}{{ 1 if tools is none }}",
                "21",
            ),
            ("{% generation %}{{ strftime_now('%d %b %Y') | length }}{% endgeneration %}", "11"),
        ];
        for (source, expected) in table {
            assert_eq!(render(source).unwrap(), expected, "{source}");
        }
    }

    #[test]
    fn a_template_can_refuse_and_cannot_run_for_ever() {
        let endless =
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        for (source, expected) in
            [("{{ raise_exception('no system') }}", "no system"), (endless, "fuel")]
        {
            let message = render(source).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
