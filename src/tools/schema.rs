//! Tool schemas in the subset of JSON Schema that Ollama accepts and keeps.

use crate::message::{Arguments, ToolSchema};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

const MAX_DEPTH: usize = 8;
/// References can expand exponentially, so the number of visited nodes is bounded too.
const MAX_NODES: usize = 500;
/// Ollama drops these keywords, so they are moved into the description.
const CONSTRAINT_KEYWORDS: &[&str] = &[
    "default",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "pattern",
    "format",
];

/// Derives the schema of a tool from the type `A` of its arguments.
pub fn derive_tool_schema<A: JsonSchema>(name: &str, description: &str) -> ToolSchema {
    // The bounds of a Rust integer type would only add tokens to every request.
    let remove_bounds = RecursiveTransform(|schema: &mut Schema| {
        for keyword in ["format", "minimum", "maximum"] {
            schema.remove(keyword);
        }
    });
    let generator = SchemaSettings::default()
        .with_transform(remove_bounds)
        .into_generator();
    let parameters = simplify_schema(generator.into_root_schema_for::<A>().as_value());
    ToolSchema {
        name: name.into(),
        description: description.into(),
        parameters,
    }
}

/// Reduces the schema of an object. References are inlined, and a union becomes its first
/// alternative that is not null.
pub fn simplify_schema(root: &Value) -> Value {
    let simplified = Simplifier {
        root,
        remaining_nodes: MAX_NODES,
    }
    .simplify_node(root, 0);
    json!({
        "type": "object",
        "required": simplified.get("required").unwrap_or(&json!([])),
        "properties": simplified.get("properties").unwrap_or(&json!({})),
    })
}

struct Simplifier<'a> {
    root: &'a Value,
    remaining_nodes: usize,
}

impl Simplifier<'_> {
    fn simplify_node(&mut self, schema: &Value, depth: usize) -> Value {
        self.remaining_nodes = self.remaining_nodes.saturating_sub(1);
        let mut keywords = Arguments::new();
        self.merge_keywords(schema, depth, &mut keywords);
        let schema = Value::Object(keywords);

        let mut simplified = json!({"type": get_type(&schema)});
        if let Some(description) = build_description(&schema) {
            simplified["description"] = description.into();
        }
        match (schema.get("const"), schema.get("enum")) {
            (None, Some(values @ Value::Array(_))) => simplified["enum"] = values.clone(),
            (Some(value), _) | (None, Some(value)) => simplified["enum"] = json!([value]),
            (None, None) => {}
        }
        if depth >= MAX_DEPTH || self.remaining_nodes == 0 {
            return simplified;
        }
        if simplified["type"] == "array" {
            simplified["items"] = self.simplify_node(&schema["items"], depth + 1);
        }
        if let Some(properties) = schema["properties"].as_object() {
            let is_property = |name: &&Value| {
                name.as_str()
                    .is_some_and(|name| properties.contains_key(name))
            };
            simplified["required"] = iter_items(&schema["required"])
                .filter(is_property)
                .cloned()
                .collect();
            let mut simplified_properties = Arguments::new();
            for (name, property) in properties {
                simplified_properties.insert(name.clone(), self.simplify_node(property, depth + 1));
            }
            simplified["properties"] = simplified_properties.into();
        }
        simplified
    }

    /// Adds to `keywords` those of `schema`, of what it references, and of its first alternative.
    fn merge_keywords(&mut self, schema: &Value, depth: usize, keywords: &mut Arguments) {
        for (key, value) in schema.as_object().into_iter().flatten() {
            let merged = keywords.entry(key).or_insert_with(|| value.clone());
            if key == "properties"
                && let (Value::Object(merged), Value::Object(properties)) = (merged, value)
            {
                merged.extend(properties.clone());
            }
        }
        let alternatives = || iter_items(&schema["anyOf"]).chain(iter_items(&schema["oneOf"]));
        let referenced = schema["$ref"]
            .as_str()
            .and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        let first_alternative = alternatives().find(|alternative| alternative["type"] != "null");
        for part in referenced
            .into_iter()
            .chain(iter_items(&schema["allOf"]))
            .chain(first_alternative)
        {
            if depth < MAX_DEPTH && self.remaining_nodes > 0 {
                self.remaining_nodes -= 1;
                self.merge_keywords(part, depth + 1, keywords);
            }
        }
        let constants: Vec<_> = alternatives()
            .filter_map(|alternative| alternative.get("const").cloned())
            .collect();
        if constants.len() > 1 {
            keywords.shift_remove("const");
            keywords.insert("enum".into(), constants.into());
        }
    }
}

/// Returns the first type of `schema` that is not null, or else the type that it implies.
fn get_type(schema: &Value) -> &str {
    let declared = &schema["type"];
    let mut names = iter_items(declared)
        .chain([declared])
        .filter_map(Value::as_str);
    let implied = if schema["properties"].is_object() {
        "object"
    } else {
        "string"
    };
    names.find(|name| *name != "null").unwrap_or(implied)
}

fn build_description(schema: &Value) -> Option<String> {
    let mut parts: Vec<_> = schema["description"]
        .as_str()
        .map(String::from)
        .into_iter()
        .collect();
    for keyword in CONSTRAINT_KEYWORDS {
        if !schema[keyword].is_null() {
            parts.push(format!("({keyword}: {})", schema[keyword]));
        }
    }
    (!parts.is_empty()).then(|| parts.join(" "))
}

fn iter_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
