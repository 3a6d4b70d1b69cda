// What is shown is named by the URL's fragment, `#/view?parameters`, so that any view can be shared.

// Browsers limit how often a URL may change, and a slider moves more often than that.
const WRITE_DELAY_MS = 100;

export const route = { view: "", parameters: {} };

let onAmend = () => {};
let writing;

export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const href = (view, parameters = {}) => `#/${view}${queryString(parameters)}`;

export const hrefWith = (changes) => href(route.view, { ...route.parameters, ...changes });

export const objectHref = ({ resource, namespace, name }, more) =>
  href("object", { resource, namespace, name, ...more });

// Changes parameters without adding to the browser's history.
export function amend(changes) {
  read(hrefWith(changes));
  writing = setTimeout(() => history.replaceState(history.state, "", hrefWith({})), WRITE_DELAY_MS);
  onAmend();
}

function read(fragment) {
  clearTimeout(writing);
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(fragment);
  Object.assign(route, { view, parameters: Object.fromEntries(new URLSearchParams(query)) });
}

export function followRoute({ token, navigated, amended }) {
  onAmend = amended;
  const arrive = () => {
    const [parameter, given] = /[#?&]token=([^&]*)/.exec(location.hash) ?? [];
    if (parameter) {
      const rest = location.hash.replace(parameter, "").replace(/^([^?&]*)&/, "$1?");
      history.replaceState(history.state, "", rest.startsWith("#") ? rest : hrefWith({}));
      token(new URLSearchParams(`token=${given.replaceAll("+", "%2B")}`).get("token"));
    }
    read(location.hash);
    navigated();
  };
  addEventListener("hashchange", arrive);
  arrive();
}
