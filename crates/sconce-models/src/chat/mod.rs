//! Conversations, in a model's own chat template.

mod conversation;
mod python_json;
mod template;

pub use conversation::Chat;
pub(crate) use template::TemplateParts;
pub use template::{ChatTemplate, Message};
