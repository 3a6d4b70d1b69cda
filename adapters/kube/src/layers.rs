//! A program's own tower layers, around every request to a cluster.
//!
//! Each layer is applied once, so that all connections share its state. A request therefore carries its way to the
//! server through the layers, as an extension.

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::Client;
use kube::client::{Body, DynBody};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

/// What a layer wraps. Its request, response and error are those of `kube::client::ClientBuilder`'s own stack.
pub type Inner = BoxCloneSyncService<Request<Body>, Response<Box<DynBody>>, BoxError>;

/// Layers that are not applied yet, because applying one can need a runtime. The first is the innermost.
#[derive(Default)]
pub struct Layers(Vec<Box<dyn FnOnce(Inner) -> Client + Send + Sync>>);

/// The applied layers, if there are any.
#[derive(Clone, Default)]
pub(crate) struct Stack(Option<Client>);

#[derive(Clone)]
struct Onward(Inner);

impl Layers {
    pub fn push<L, B>(&mut self, layer: L)
    where
        L: Layer<Inner> + Send + Sync + 'static,
        L::Service: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        L::Service: Send + 'static,
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        // A client shares a service that cannot be cloned, and gives every response the same body type.
        self.0.push(Box::new(move |inner| Client::new(layer.layer(inner), "")));
    }

    pub(crate) fn apply(self) -> Stack {
        let wrapped = |below: Option<Client>| match below {
            Some(client) => inner(client, |client, request| async move { client.send(request).await }),
            None => Inner::new(service_fn(send_onward)),
        };
        Stack(self.0.into_iter().fold(None, |below, layer| Some(layer(wrapped(below)))))
    }
}

impl Stack {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Passes `request` through the layers, and then to `send`. A layer may call that many times, or never.
    pub(crate) async fn around<T, F>(
        &self,
        mut request: Request<Body>,
        sender: T,
        send: fn(T, Request<Body>) -> F,
    ) -> kube::Result<Response<Body>>
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = kube::Result<Response<Body>>> + Send + 'static,
    {
        let Some(layers) = &self.0 else { return send(sender, request).await };
        request.extensions_mut().insert(Onward(inner(sender, send)));
        layers.send(request).await
    }
}

fn inner<T, F>(sender: T, send: fn(T, Request<Body>) -> F) -> Inner
where
    T: Clone + Send + Sync + 'static,
    F: Future<Output = kube::Result<Response<Body>>> + Send + 'static,
{
    let boxed = |body: Body| Box::new(body.map_err(BoxError::from)) as Box<DynBody>;
    let service = service_fn(move |request| send(sender.clone(), request));
    Inner::new(service.map_response(move |response| response.map(boxed)).map_err(BoxError::from))
}

async fn send_onward(mut request: Request<Body>) -> Result<Response<Box<DynBody>>, BoxError> {
    let Onward(mut onward) = request.extensions_mut().remove().ok_or("a layer dropped the request's extensions")?;
    onward.ready().await?.call(request).await
}
