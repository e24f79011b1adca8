import * as data from '../growth/data.js';
import * as idle from '../growth/idle.js';
import * as members from '../growth/members.js';
import * as views from '../growth/views.js';
import * as watches from '../growth/watches.js';

const PARTS = [members, data, watches, views, idle];

export const title = 'Growth';

export const trials = PARTS.flatMap(({ trials }) => trials);

export const rows = PARTS.flatMap(({ rows }) => rows);
