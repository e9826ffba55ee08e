// Takes the changing parts from a fresh rendering, so that the form and the scroll position stay.
"use strict";

const pause = 3000;

async function refresh() {
  // Nobody reads a hidden tab, and new elements would drop what a reader is selecting.
  const busy = () => document.hidden || !getSelection().isCollapsed || document.querySelector("#live :focus-visible");
  if (!busy()) {
    let fresh = null;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
      if (response.ok) fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      // The notice says so.
    }
    document.getElementById("stale").hidden = fresh !== null;
    if (fresh && !busy()) {
      document.title = fresh.title;
      for (const id of ["headline", "live"]) document.getElementById(id).replaceWith(fresh.getElementById(id));
    }
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
