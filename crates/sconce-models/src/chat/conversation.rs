//! A conversation that keeps its cache from turn to turn.

use std::fmt;

use sconce::prelude::*;

use super::{ChatTemplate, Message};
use crate::generation::Context;
use crate::{Piece, Sampler, TextGenerator};

/// A conversation with a model. Each turn reads only what the model has not seen.
///
/// What is said stays text: a message that spells a control token, such as `<|im_end|>`, cannot end its turn.
///
/// ```no_run
/// # use sconce::{Device, NdArray};
/// use sconce_models::{Chat, ChatTemplate, ModelFiles, Sampler, TextGenerator};
///
/// let files = ModelFiles::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let model = TextGenerator::load(&files, None, &Device::<NdArray>::default())?;
/// let mut chat = Chat::new(&model, ChatTemplate::load(&files)?, Sampler::greedy());
/// for piece in chat.reply("What is the capital of France?")?.take(20) {
///     print!("{}", piece?.text);
/// }
/// # sconce::Result::<()>::Ok(())
/// ```
pub struct Chat<'a, B: Backend> {
    model: &'a TextGenerator<B>,
    template: ChatTemplate,
    sampler: Sampler,
    messages: Vec<Message>,
    context: Context<B>,
}

impl<'a, B: Backend> Chat<'a, B> {
    /// A conversation with no messages.
    pub fn new(model: &'a TextGenerator<B>, template: ChatTemplate, sampler: Sampler) -> Self {
        Self { model, template, sampler, messages: Vec::new(), context: model.new_context() }
    }

    /// Adds a message that gets no reply, such as the system's.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// All that has been said.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Adds the user's `text`, and gives the tokens of the reply as [`TextGenerator::generate`] does. As much
    /// of the reply as is taken joins the conversation. If this call fails, nothing is added.
    pub fn reply(
        &mut self,
        text: &str,
    ) -> Result<impl Iterator<Item = Result<Piece>> + use<'_, 'a, B>> {
        let Self { model, template, sampler, messages, context } = self;
        let (codec, said) = (model.codec(), Message::new("user", text));
        let shielded = messages
            .iter()
            .chain([&said])
            .map(|it| Message::new(&it.role, codec.shielded(&it.content)));
        let prompt = codec.encode(&template.render(&Vec::from_iter(shielded))?, false)?;
        let pieces = model.continue_in(context, prompt, sampler)?;
        let place = messages.len() + 1;
        messages.extend([said, Message::new("assistant", "")]);
        let reply = &mut messages[place].content;
        Ok(pieces.inspect(|piece| reply.extend(piece.iter().map(|it| it.text.as_str()))))
    }
}

impl<B: Backend> fmt::Debug for Chat<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat").field("messages", &self.messages).finish_non_exhaustive()
    }
}
