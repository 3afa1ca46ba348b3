//! UNICORN's SOAP service: document/literal wrapped, in SOAP 1.1 and 1.2, with its WSDL.

use std::fmt::Write;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use roxmltree::Node;

use super::operations::Platform;
use super::rest::{told, xml};
use crate::http::{Payload, header};
use crate::problem::{Problem, Result};
use crate::service::{Service, blocking};

pub const PATH: &str = "/services/EventProcessingPlatformWebservice";
const NAME: &str = "EventProcessingPlatformWebservice";
const NAMESPACE: &str = "http://hpi.de";

/// Each version's number, the namespace of its envelope, that of its WSDL binding, and its media type.
type Version = (&'static str, &'static str, &'static str, &'static str);
const VERSIONS: [Version; 2] = [
    ("11", "http://schemas.xmlsoap.org/soap/envelope/", "http://schemas.xmlsoap.org/wsdl/soap/", "text/xml"),
    (
        "12",
        "http://www.w3.org/2003/05/soap-envelope",
        "http://schemas.xmlsoap.org/wsdl/soap12/",
        "application/soap+xml",
    ),
];

/// Each one's name, its parameters, and the XSD type of its result, with `*` for a list.
const OPERATIONS: [(&str, &str, &str); 14] = [
    ("importEvents", "xml", ""),
    ("registerEventType", "xsd schemaName timestampName", ""),
    ("getAllEventTypes", "", "string*"),
    ("getAttributeNames", "eventTypeName", "string*"),
    ("getEventTypeXSD", "eventTypeName", "string"),
    ("unregisterEventType", "schemaName", "boolean"),
    ("registerQueryForQueue", "title queryString eMail", "string"),
    ("registerQueryForRest", "queryString notificationPath", "string"),
    ("unregisterQuery", "uuid", "boolean"),
    ("unregisterQueryFromQueue", "uuid", "boolean"),
    ("unregisterQueriesFromQueue", "email", "int"),
    ("registerEventAggregationRule", "ruleName eventTypeName eventAggregationRule", "string"),
    ("unregisterEventAggregationRule", "ruleName eventTypeName", "boolean"),
    (
        "registerEventCorrelationRule",
        "process firstEventType firstAttribute secondEventType secondAttribute",
        "boolean",
    ),
];

fn escaped(text: &str) -> String {
    let text = text.replace(|c| (c < ' ' && !"\t\n\r".contains(c)) || "\u{fffe}\u{ffff}".contains(c), "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\r', "&#13;")
}

/// The operation and its first three arguments. An argument with an unknown name counts by its place.
pub fn call(envelope: Node) -> Result<(&'static str, [String; 3])> {
    let body = envelope.children().find(|child| child.tag_name().name() == "Body");
    let request = body.and_then(|body| body.first_element_child());
    let request = request.ok_or_else(|| Problem::invalid("send a SOAP envelope whose Body holds the operation"))?;
    let found = OPERATIONS.iter().find(|(name, ..)| *name == request.tag_name().name());
    let (name, parameters, _) = found.ok_or_else(|| Problem::not_found("operation", request.tag_name().name()))?;
    let mut arguments: [String; 3] = Default::default();
    for (place, child) in request.children().filter(Node::is_element).enumerate() {
        let named = parameters.split(' ').position(|name| name.eq_ignore_ascii_case(child.tag_name().name()));
        if child.first_element_child().is_some() {
            return Err(Problem::invalid("a document travels as text within its parameter; escape it, or use CDATA"));
        }
        let text = child.children().filter(Node::is_text).flat_map(|text| text.text());
        arguments.get_mut(named.unwrap_or(place)).into_iter().for_each(|argument| argument.extend(text.clone()));
    }
    Ok((name, arguments))
}

async fn perform(platform: Platform, operation: &str, [a, b, c]: [String; 3]) -> Result<Vec<String>> {
    Ok(vec![match operation {
        "importEvents" => return platform.import(a).await.map(|_| Vec::new()),
        "registerEventType" => return platform.register_type(a, b, c).await.map(|()| Vec::new()),
        "getAllEventTypes" => return Ok(platform.types()),
        "getAttributeNames" => return platform.attributes(&a),
        "getEventTypeXSD" => platform.xsd(&a).await?,
        "unregisterEventType" => platform.unregister_type(&a).await?.to_string(),
        "registerQueryForQueue" => platform.register_for_queue(&a, &b, &c).await?,
        "registerQueryForRest" => platform.register_for_rest(&a, &b).await?,
        "unregisterQuery" | "unregisterQueryFromQueue" => {
            (platform.unregister_queries(move |one| one.id == a.trim()).await? > 0).to_string()
        }
        "unregisterQueriesFromQueue" => {
            let is_theirs = move |email: &str| !email.is_empty() && email.eq_ignore_ascii_case(a.trim());
            platform.unregister_queries(move |one| one.unicorn.as_deref().is_some_and(&is_theirs)).await?.to_string()
        }
        "registerEventAggregationRule" => platform.register_rule(a, b, c).await,
        "unregisterEventAggregationRule" => platform.unregister_rule(&a, &b).await?.to_string(),
        _ => {
            return Err(Problem::invalid(
                "events are not correlated to processes, here as in UNICORN; join them in EPL",
            ));
        }
    }])
}

fn fault(problem: &Problem, (number, ..): Version) -> String {
    let (reason, is_ours) = (escaped(&told(problem)), usize::from(problem.status >= 500));
    match number {
        "11" => {
            format!("<faultcode>s:{}</faultcode><faultstring>{reason}</faultstring>", ["Client", "Server"][is_ours])
        }
        _ => format!(
            "<s:Code><s:Value>s:{}</s:Value></s:Code><s:Reason><s:Text xml:lang=\"en\">{reason}</s:Text></s:Reason>",
            ["Sender", "Receiver"][is_ours]
        ),
    }
}

async fn answer(State(service): State<Service>, headers: HeaderMap, body: Result<Payload>) -> Response {
    let is_12 = header(&headers, "content-type").is_some_and(|kind| kind.starts_with(VERSIONS[1].3));
    let mut version = VERSIONS[usize::from(is_12)];
    let done = async {
        let read = blocking(move || {
            let text = xml(body)?;
            let document = super::schema::parse("the request", &text)?;
            let space = document.root_element().tag_name().namespace();
            Ok((VERSIONS.into_iter().find(|version| Some(version.1) == space), call(document.root_element())))
        });
        let (found, called) = read.await?;
        version = found.unwrap_or(version);
        let (operation, arguments) = called?;
        let results = perform(Platform::of(service)?, operation, arguments).await?;
        let results: String = results.iter().map(|one| format!("<ns:return>{}</ns:return>", escaped(one))).collect();
        Ok(format!("<ns:{operation}Response xmlns:ns=\"{NAMESPACE}\">{results}</ns:{operation}Response>"))
    };
    let (status, body) = match done.await {
        Ok(body) => (StatusCode::OK, body),
        Err(problem) => (StatusCode::INTERNAL_SERVER_ERROR, format!("<s:Fault>{}</s:Fault>", fault(&problem, version))),
    };
    let (_, space, _, media_type) = version;
    let envelope = format!("<s:Envelope xmlns:s=\"{space}\"><s:Body>{body}</s:Body></s:Envelope>");
    (status, document(media_type, &envelope)).into_response()
}

fn document(media_type: &str, root: &str) -> Response {
    let text = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{root}");
    ([("content-type", format!("{media_type}; charset=UTF-8"))], text).into_response()
}

async fn wsdl(State(service): State<Service>, headers: HeaderMap) -> Response {
    let (mut types, mut messages, mut port_type, mut bindings, mut ports): (String, String, String, String, String) =
        Default::default();
    for (name, parameters, result) in OPERATIONS {
        let optional = |name: &str, ty: &str| {
            let (ty, most) = ty.strip_suffix('*').map_or((ty, "1"), |ty| (ty, "unbounded"));
            format!(
                "<xs:element name=\"{name}\" type=\"xs:{ty}\" minOccurs=\"0\" maxOccurs=\"{most}\" nillable=\"{}\"/>",
                ty == "string"
            )
        };
        let parameters: String = parameters.split_whitespace().map(|name| optional(name, "string")).collect();
        let result = if result.is_empty() { String::new() } else { optional("return", result) };
        for (message, element, content) in [("Request", "", parameters), ("Response", "Response", result)] {
            let _ = writeln!(
                types,
                "<xs:element name=\"{name}{element}\"><xs:complexType><xs:sequence>{content}</xs:sequence></xs:complexType></xs:element>"
            );
            let _ = writeln!(
                messages,
                "<message name=\"{name}{message}\"><part name=\"parameters\" element=\"ns:{name}{element}\"/></message>"
            );
        }
        let _ = writeln!(
            port_type,
            "<operation name=\"{name}\"><input message=\"ns:{name}Request\"/><output message=\"ns:{name}Response\"/></operation>"
        );
    }
    let scheme = header(&headers, "x-forwarded-proto").unwrap_or("http");
    let base = escaped(&format!(
        "{scheme}://{}{}",
        header(&headers, "host").unwrap_or("localhost"),
        service.config.unicorn.prefix()
    ));
    for (number, _, space, _) in VERSIONS {
        let (binding, port) = (format!("{NAME}Soap{number}Binding"), format!("{NAME}HttpSoap{number}Endpoint"));
        let _ = writeln!(bindings, "<binding name=\"{binding}\" type=\"ns:{NAME}PortType\" xmlns:soap=\"{space}\">");
        bindings += "<soap:binding transport=\"http://schemas.xmlsoap.org/soap/http\" style=\"document\"/>\n";
        for (name, ..) in OPERATIONS {
            let _ = write!(
                bindings,
                "<operation name=\"{name}\"><soap:operation soapAction=\"urn:{name}\" style=\"document\"/>"
            );
            bindings += "<input><soap:body use=\"literal\"/></input><output><soap:body use=\"literal\"/></output></operation>\n";
        }
        bindings += "</binding>\n";
        let _ = write!(ports, "<port name=\"{port}\" binding=\"ns:{binding}\" xmlns:soap=\"{space}\">");
        let _ = writeln!(ports, "<soap:address location=\"{base}{PATH}.{port}/\"/></port>");
    }
    let definitions = format!(
        "<definitions xmlns=\"http://schemas.xmlsoap.org/wsdl/\" xmlns:xs=\"http://www.w3.org/2001/XMLSchema\" \
         xmlns:ns=\"{NAMESPACE}\" targetNamespace=\"{NAMESPACE}\">\n\
         <types><xs:schema elementFormDefault=\"qualified\" targetNamespace=\"{NAMESPACE}\">\n{types}</xs:schema></types>\n\
         {messages}<portType name=\"{NAME}PortType\">\n{port_type}</portType>\n\
         {bindings}<service name=\"{NAME}\">\n{ports}</service>\n</definitions>\n"
    );
    document("text/xml", &definitions)
}

pub fn routes(prefix: &str) -> Router<Service> {
    let ports = VERSIONS.iter().map(|(number, ..)| format!(".{NAME}HttpSoap{number}Endpoint")).chain([String::new()]);
    let paths = ports.flat_map(|port| ["", "/"].map(|end| format!("{prefix}{PATH}{port}{end}")));
    paths.fold(Router::new(), |routes, path| routes.route(&path, get(wsdl).post(answer)))
}
