// The app's page. store.js holds all that it shows, and api.js keeps that up to date.

import { refresh } from "./api.js";
import { setUpDesk } from "./desk.js";
import { setUpFinishing } from "./finishing.js";
import { setUpFrame } from "./frame.js";
import { setUpGrid } from "./grid.js";
import { setUpHome } from "./home.js";
import { listenToKeys } from "./keys.js";
import { setUpLargeView } from "./large.js";
import { store } from "./store.js";
import { setUpThreshold } from "./threshold.js";

// A reload comes back to the same list.
const address = new URLSearchParams(location.hash.slice(1));
const batch = address.get("batch") ?? "";
store.batch = /^\d+$/.test(batch) ? Number(batch) : null;
store.list = address.get("list") ?? "";

// The parts are drawn in this order. The grid can only be laid out once its screen is shown.
setUpFrame();
setUpHome();
setUpThreshold();
setUpDesk();
setUpGrid();
setUpLargeView();
setUpFinishing();
listenToKeys();
refresh();
