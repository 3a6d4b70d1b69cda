//! The OpenAPI document, from the same types that the routes parse and send.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::access::Right;
use super::answers::LINES;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub(super) struct Operation {
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    /// `None` if it needs no token.
    pub(super) right: Option<Right>,
    pub(super) input: Input,
    pub(super) output: Output,
}

pub(super) enum Input {
    None,
    Query(Describe),
    Body(Describe),
}

pub(super) enum Output {
    Bytes(&'static str),
    Described(&'static str, Describe),
}

impl Input {
    pub(super) fn query<T: JsonSchema>() -> Self {
        Self::Query(T::json_schema)
    }

    pub(super) fn body<T: JsonSchema>() -> Self {
        Self::Body(SchemaGenerator::subschema_for::<T>)
    }
}

impl Output {
    pub(super) fn json<T: JsonSchema>() -> Self {
        Self::Described("application/json", SchemaGenerator::subschema_for::<T>)
    }

    /// The schema is that of one line.
    pub(super) fn lines<T: JsonSchema>() -> Self {
        Self::Described(LINES, SchemaGenerator::subschema_for::<T>)
    }
}

pub(super) fn document(operations: impl Iterator<Item = Operation>) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut schemas = settings.into_generator();
    let paths = Map::from_iter(operations.map(|operation| (operation.path.into(), operation.describe(&mut schemas))));
    let problem = json!({"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "warmlog admin endpoint",
            "version": "1",
            "description": "A later release may add routes, parameters, fields and the values of an enum.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "responses": {"Refusal": {"description": "Why not", "content": {"application/json": {"schema": problem}}}},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

impl Operation {
    fn describe(self, schemas: &mut SchemaGenerator) -> Value {
        let content = match self.output {
            Output::Bytes(media) => json!({media: {}}),
            Output::Described(media, describe) => json!({media: {"schema": describe(schemas)}}),
        };
        let mut operation = json!({
            "operationId": self.path.trim_start_matches("/v1").trim_start_matches('/').trim_end_matches(".json"),
            "summary": self.summary,
            "responses": {"200": {"description": "The answer", "content": content}},
        });
        if self.right.is_some() {
            operation["security"] = json!([{"token": []}]);
            operation["responses"]["default"] = json!({"$ref": "#/components/responses/Refusal"});
        }
        match self.input {
            Input::None => {}
            Input::Query(describe) => operation["parameters"] = parameters(describe(schemas).to_value()),
            Input::Body(describe) => {
                let content = json!({"application/json": {"schema": describe(schemas)}});
                operation["requestBody"] = json!({"required": true, "content": content});
                return json!({"post": operation});
            }
        }
        json!({"get": operation})
    }
}

fn parameters(query: Value) -> Value {
    let is_required = |name: &str| query["required"].as_array().into_iter().flatten().any(|found| found == name);
    let fields = query["properties"].as_object().into_iter().flatten();
    fields
        .map(|(name, schema)| json!({"name": name, "in": "query", "required": is_required(name), "schema": schema}))
        .collect()
}
