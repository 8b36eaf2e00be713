// Runs in the page's own world, in the person's browser. A shared worker from a blob: or data: address is the one
// kind that neither the debugger nor the extension's fence can hold to policy, so a page may not make one.

export function refuseLocalSharedWorkers() {
  if (!self.SharedWorker) return;
  // Taken now, since the page could replace them later.
  const { apply, construct } = Reflect;
  const { URL: Address, trustedTypes, TrustedScriptURL } = /** @type {any} */ (self);
  const [isScriptURL, textOf] = [trustedTypes.isScriptURL, TrustedScriptURL.prototype.toString];
  const [href, base] = [Object.getOwnPropertyDescriptor(URL.prototype, "href"), Object.getOwnPropertyDescriptor(Node.prototype, "baseURI")];
  const read = (/** @type {PropertyDescriptor | undefined} */ property, /** @type {object} */ owner) =>
    apply(/** @type {() => string} */ (property?.get), owner, []);
  /** @type {ProxyHandler<typeof SharedWorker>} */
  const handler = Object.create(null);
  handler.construct = (Real, given, subclass) => {
    // A site that requires Trusted Types hands over an object, which has to be passed on as it is.
    const trusted = apply(isScriptURL, trustedTypes, [given[0]]);
    const url = read(href, new Address(trusted ? apply(textOf, given[0], []) : given[0], read(base, document)));
    if (url[0] !== "h") throw new DOMException("Cheetah allows this tab only shared workers from http and https", "SecurityError");
    return construct(Real, [trusted ? given[0] : url, given[1]], subclass);
  };
  self.SharedWorker = SharedWorker.prototype.constructor = new Proxy(SharedWorker, handler);
}
