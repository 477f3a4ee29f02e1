//! Properties of the conversation, of compaction and of session replay.

use super::create_config;
use crate::context::compaction::{self, CompactionPlanner};
use crate::conversation::{Compaction, Conversation, Record, UndoEntryKind};
use crate::message::{Message, Role, ToolCall, estimate_total_tokens};
use crate::session::replay_records;
use crate::workspace::Workspace;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

const BEGIN: Record = Record::Begin(UndoEntryKind::Compaction);

fn create_message_record(role: Role, word_count: usize, call_ids: &[u8]) -> Record {
    let create_call = |id: &u8| ToolCall {
        id: id.to_string(),
        name: "bash".into(),
        ..ToolCall::default()
    };
    let content = "word ".repeat(word_count);
    let mut message = match (role, call_ids.first()) {
        (Role::Tool, Some(id)) => Message::from_tool_result(&create_call(id), content),
        _ => Message::new(role, content),
    };
    match role {
        Role::User => message.prompt_length = Some(message.content.len()),
        Role::Assistant => message.calls = call_ids.iter().map(create_call).collect(),
        _ => {}
    }
    message.into()
}

fn create_compaction_record(pruned_index: usize, dropped_count: usize) -> Record {
    Record::Compaction(Compaction {
        pruned_results: vec![(pruned_index, String::new())],
        summary: Some((dropped_count, Box::default())),
    })
}

fn generate_records() -> impl Strategy<Value = Vec<Record>> {
    let roles = prop::sample::select(&[Role::User, Role::Assistant, Role::Tool, Role::Tool][..]);
    let messages = (roles, 0..300usize, prop::collection::vec(0..3u8, 0..3)).prop_map(
        |(role, word_count, call_ids)| create_message_record(role, word_count, &call_ids),
    );
    let compactions =
        (0..9usize, 0..9usize).prop_map(|(index, count)| create_compaction_record(index, count));
    let others = prop::sample::select(vec![BEGIN, Record::Undo, Record::Redo, Record::Discard]);
    prop::collection::vec(
        prop_oneof![8 => messages, 1 => compactions, 3 => others],
        0..30,
    )
}

fn build_conversation(records: Vec<Record>) -> Conversation {
    let mut conversation = Conversation::default();
    for record in records {
        conversation.apply(record);
    }
    conversation.close_pending_calls();
    conversation
}

/// Returns true if exactly one result follows each call, in the order of the calls.
fn is_valid(conversation: &Conversation) -> bool {
    let mut pending_ids = Vec::new();
    for message in conversation.messages() {
        if let Some(call_ref) = &message.call_ref {
            if pending_ids.pop() != Some(&call_ref.id) {
                return false;
            }
        } else if pending_ids.is_empty() {
            pending_ids = message.calls.iter().rev().map(|call| &call.id).collect();
        } else {
            return false;
        }
    }
    pending_ids.is_empty()
}

fn list_contents(conversation: &Conversation) -> Vec<String> {
    conversation
        .messages()
        .iter()
        .map(|message| message.content.clone())
        .collect()
}

#[test]
fn a_redo_after_a_later_compaction_is_dropped() {
    let call = create_message_record(Role::Assistant, 0, &[0]);
    let records = vec![
        call,
        BEGIN,
        Record::Undo,
        create_compaction_record(0, 0),
        Record::Redo,
    ];
    assert!(is_valid(&build_conversation(records)));
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn undo_and_redo_are_exact(
        earlier_records in generate_records(),
        turn_records in generate_records(),
    ) {
        let mut conversation = build_conversation(earlier_records);
        let before = list_contents(&conversation);
        conversation.apply(BEGIN);
        for record in turn_records {
            if matches!(record, Record::Message(_) | Record::Compaction(_)) {
                conversation.apply(record);
            }
        }
        conversation.close_pending_calls();
        let after = list_contents(&conversation);
        for (record, expected) in [(Record::Undo, before), (Record::Redo, after)] {
            conversation.apply(record);
            prop_assert!(is_valid(&conversation));
            prop_assert_eq!(list_contents(&conversation), expected);
        }
    }

    #[test]
    fn a_compaction_is_valid_and_adds_no_tokens(
        records in generate_records(),
        target_tokens in 0..2000usize,
        is_mid_turn: bool,
    ) {
        let mut conversation = build_conversation(records);
        let messages = conversation.messages();
        let initial_tokens = estimate_total_tokens(messages);
        let planner = CompactionPlanner {
            messages,
            target_tokens,
            is_mid_turn,
            changed_files: Vec::new(),
            workspace: &Workspace::at("/project"),
        };
        let compaction = match planner.create_plan() {
            Some(plan) => plan.to_compaction(""),
            None => compaction::prune_results(messages, target_tokens),
        };
        conversation.apply(Record::Compaction(compaction));
        prop_assert!(is_valid(&conversation));
        prop_assert!(estimate_total_tokens(conversation.messages()) <= initial_tokens);
    }

    #[test]
    fn a_damaged_session_file_loads_as_a_valid_history(
        records in generate_records(),
        corruptions in prop::collection::vec(any::<(Index, u8)>(), 0..6),
    ) {
        let lines: String = records.iter().map(|record| format!("{}\n", json!(record))).collect();
        // Without the words, most corruptions hit the structure.
        let mut bytes = (lines.replace("word ", "") + "{").into_bytes();
        for (index, byte) in &corruptions {
            *index.get_mut(&mut bytes) = *byte;
        }
        match replay_records(&bytes, "session".as_ref()) {
            Ok(replay) => {
                prop_assert!(replay.valid_length <= bytes.len());
                prop_assert!(is_valid(&replay.conversation));
            }
            Err(error) => {
                prop_assert!(error.to_string().contains("no readable record"));
                // A corrupt newline damages two lines.
                prop_assert!(records.len() <= 2 * corruptions.len());
            }
        }
    }
}
