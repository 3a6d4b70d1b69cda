// Values that outlast a reload. Where the browser refuses storage, they last as long as the page.

function saved(storage, name) {
  const attempt = (use) => {
    try {
      return use(window[storage]);
    } catch {
      return null;
    }
  };
  let value = attempt((store) => store.getItem(name));
  return {
    get: () => value,
    set(next) {
      value = next;
      attempt((store) => (next ? store.setItem(name, next) : store.removeItem(name)));
    },
  };
}

// Behind a proxy, several endpoints can share an origin.
export const token = saved("sessionStorage", `warmlog.token:${location.pathname}`);
export const theme = saved("localStorage", "warmlog.theme");
