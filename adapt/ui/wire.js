// The page's line to its sessions on the server (see wire.py).
//
// Gradio's own events may overtake each other, are dropped while the network is down, and then
// reload the page. So all that a visitor does joins one outbox, which is sent in order until the
// server has it. Each reply says which components have to change.
window.shiftLab = (() => {
  const STORE = 'shift-lab-page', PATIENCE_MS = 30e3, RETRY_MS = 1000;
  const random = () => [...crypto.getRandomValues(new Uint32Array(4))].join('-');
  const pause = ms => new Promise(done => setTimeout(done, ms));
  const stored = act => { try { return act(); } catch { return null; } };  // a frame may have none

  // What outlives a reload. It is stored only while the page is out of sight, so a copy of the tab
  // starts as a page of its own.
  const isReturning = performance.getEntriesByType('navigation')[0]?.type !== 'navigate';
  const earlier = stored(() => JSON.parse(sessionStorage.getItem(STORE)));
  const page = isReturning && earlier?.query === location.search ? earlier
    : {id: random(), query: location.search, forms: null, outbox: [], numbered: 0, pads: {}};
  // Read anew each time: two tabs that open together both make one, and only one of those is kept.
  const browser = () => stored(() => localStorage['shift-lab-browser'] ||= random()) || page.id;

  let wire, replies = 0, patch = {}, wake = () => {}, quota = {};
  const api = path => `${gradio_config.root.replace(/\/$/, '')}/gradio_api/${path}`;

  function store(isHidden = document.hidden) {
    const outbox = [...ready(), ...page.outbox.filter(e => e.action === 'set' && !ready().includes(e))];
    stored(() => isHidden ? sessionStorage.setItem(STORE, JSON.stringify({...page, outbox}))
      : sessionStorage.removeItem(STORE));
  }

  // What follows an upload in its tab waits for it.
  function ready() {
    const blocked = new Set();
    return page.outbox.filter(entry => {
      if (entry.upload) blocked.add(entry.tab);
      return entry.action === 'show' || !blocked.has(entry.tab);
    });
  }

  function send(tab, action, ...given) {
    if (action === 'set') {
      if (['data', 'way'].includes(given[0])) cancelUploads(tab);
      const last = page.outbox.at(-1);
      if (last && !last.number && last.tab === tab && last.action === 'set' && last.given[0] === given[0])
        page.outbox.pop();
    }
    page.outbox.push({tab, action, given});
    wake();
  }

  // Gradio also reports a menu that was merely left.
  function report(id, value = null) {
    if (JSON.stringify(value) === JSON.stringify(wire.values[id])) return;
    wire.values[id] = JSON.parse(JSON.stringify(value));
    delete patch[id]?.value;
    send(...wire.props.setters[id], wire.values[id]);
  }

  function cancelUploads(tab) {
    for (const entry of page.outbox) if (entry.tab === tab) entry.upload?.abort();
    page.outbox = page.outbox.filter(entry => !(entry.tab === tab && entry.upload));
  }

  function post(file, signal, say) {
    return new Promise((done, fail) => {
      const request = new XMLHttpRequest(), body = new FormData();
      body.append('files', file);
      request.upload.onprogress = ({loaded, total}) => say(`Uploading: ${Math.round(100 * loaded / total)}%`);
      request.onloadend = () => {
        if (request.status === 200) done(JSON.parse(request.responseText)[0]);
        else if (request.status === 0 || request.status >= 502) done(null);
        else fail(new Error(`The server refused this upload (${request.status}): try a smaller one.`));
      };
      signal.onabort = () => request.abort();
      request.open('POST', api('upload'));
      request.send(body);
    });
  }

  // `file` may be a promise. A later upload, or another choice of pictures, takes this one's place.
  async function upload(tab, action, file, say) {
    cancelUploads(tab);
    const entry = {tab, action, upload: new AbortController()}, {signal} = entry.upload;
    page.outbox.push(entry);
    try {
      const body = await file;
      if (body.size > wire.props.largest)
        throw new Error(`This is over the limit of ${wire.props.largest / 1e9} GB: send fewer pictures.`);
      let path;
      while (!signal.aborted && !(path = await post(body, signal, say))) {
        if (!signal.aborted) say('The connection is down. The upload starts again when it is back.');
        await pause(RETRY_MS);
      }
      if (!signal.aborted) Object.assign(entry, {given: [path], upload: undefined});
      if (!page.outbox.some(other => other.tab === tab && other.upload)) say('');
    } catch (error) {
      // A Run that was meant for this upload must not go to the pictures before it.
      const after = page.outbox.slice(page.outbox.indexOf(entry));
      if (!signal.aborted) page.outbox = page.outbox.filter(
        other => !(after.includes(other) && other.tab === tab && !['set', 'show'].includes(other.action)));
      say(error.message, true);
    }
    wake();
  }

  // Inside the Hub's frame, these headers charge ZeroGPU to the visitor's own quota.
  function askForQuota() {
    const channel = new MessageChannel();
    parent.postMessage('zerogpu-headers', 'https://huggingface.co', [channel.port2]);
    return Promise.race([pause(2000), new Promise(done => channel.port1.onmessage = ({data}) => done(data))]);
  }

  const message = data => JSON.stringify({
    component_id: wire.props.id, fn_name: 'exchange', session_hash: 'page',
    data: {page: page.id, browser: browser(), ...data},
  });

  async function exchange(needsForms) {
    const entries = ready();
    for (const entry of entries) entry.number ??= ++page.numbered;
    if (entries.length && window.supports_zerogpu_headers) quota = await askForQuota() ?? quota;
    const actions = entries.toSorted((a, b) => a.number - b.number).map(e => [e.number, e.tab, e.action, e.given]);
    const response = await fetch(api('component_server'), {
      method: 'POST',
      headers: {'Content-Type': 'application/json', ...quota},
      signal: AbortSignal.timeout(PATIENCE_MS),
      body: message({
        actions, replies, address: location.href, is_known: !!page.forms, forms: needsForms ? page.forms : null,
      }),
    });
    if (response.status === 401) location.reload();  // a restart has ended the login
    if (!response.ok) throw new Error(response.statusText);
    const reply = await response.json();
    if (reply.needs_forms) return exchange(true);
    page.outbox = page.outbox.filter(entry => !entries.includes(entry));
    page.forms = reply.forms ?? page.forms;
    replies = reply.number;
    for (const id in reply.patch) patch[id] = {...patch[id], ...reply.patch[id]};
    if (Object.keys(reply.patch).length) wire.trigger('select');
    for (const [download, data] of reply.files) {
      const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(data), c => c.charCodeAt(0))]));
      Object.assign(document.createElement('a'), {href, download}).click();
      setTimeout(() => URL.revokeObjectURL(href), 60e3);
    }
    store();
    return reply.rest;
  }

  // A control that the visitor has changed again meanwhile keeps their value.
  function takePatch() {
    const taken = patch;
    patch = {};
    const isWaiting = start => page.outbox.some(
      ({tab, action, given = []}) => start.every((word, n) => word === [tab, action, ...given][n]));
    for (const [id, start] of Object.entries(wire.props.setters)) {
      if (!(id in taken && 'value' in taken[id])) continue;
      if (isWaiting(start)) delete taken[id].value;
      else wire.values[id] = taken[id].value;
    }
    for (const {id, actions} of Object.values(wire.props.menus))
      if (Object.values(actions).some(isWaiting)) delete taken[id];
    return wire.props.outputs.map(id => ({__type__: 'update', ...structuredClone(taken[id])}));
  }

  async function connect(element, props, trigger) {
    wire = {props: props.wiring, trigger, values: {...props.wiring.values}};
    const banner = element.querySelector('p');
    const tell = (text, isDown = false) => {
      banner.textContent = text;
    };
    for (let isDown = false; ;) {
      const slow = setTimeout(() => isDown || tell('Waiting for the server…'), ready().length ? 1000 : 5000);
      const rest = await exchange(false).catch(() => null);
      clearTimeout(slow);
      isDown = rest === null;
      tell(isDown ? 'The connection is down. What you do is kept, and sent when it is back; until then the results here may be out of date.' : '', isDown);
      if (isDown) await pause(RETRY_MS);
      else if (rest && !ready().length) await new Promise(done => setTimeout(wake = done, rest * 1000));
    }
  }

  document.addEventListener('click', event => {
    const control = event.target.closest('[data-do]');
    if (!control) return;
    event.preventDefault();
    if (event.detail > 1 && 'once' in control.dataset) return;
    for (const action of JSON.parse(control.dataset.do)) send(...action);
  });
  // Gradio's own event for a tab also fires when one is merely drawn.
  document.addEventListener('click', ({target}) => {
    const button = target.closest('.tab-wrapper button');
    const action = wire?.props.menus[button?.closest('.tabs').id]?.actions[button.textContent.trim()];
    if (action) send(...action);
  }, true);
  document.addEventListener('visibilitychange', () => { store(); wake(); });
  addEventListener('online', () => wake());
  addEventListener('beforeunload', event => page.outbox.some(e => e.upload) && event.preventDefault());
  addEventListener('pagehide', () => {
    store(true);
    const body = new Blob([message({has_left: true})], {type: 'application/json'});
    navigator.sendBeacon(api('component_server'), body);
  });
  store();

  return {connect, report, send, takePatch, upload, pads: page.pads};
})();
