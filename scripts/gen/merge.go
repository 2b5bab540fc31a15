package main

import (
	"errors"
	"fmt"
	"slices"
)

// merge combines releases, oldest first, into one API. Each declaration takes its
// newest form, which must fit every older one. Where a library reuses a name
// for something else in a new major version, both forms stay.
func merge(lib *Library, releases []*API) (*API, error) {
	typeFits, typeExtends, funcFits := comparisons(lib)
	if lib.ReusesSymbols {
		split(releases, func(a *API) []*Type { return a.Types }, typeFits)
		split(releases, func(a *API) []*Func { return a.Funcs }, funcFits)
	}
	types, typeErr := newest(releases, func(a *API) []*Type { return a.Types }, typeExtends)
	funcs, funcErr := newest(releases, func(a *API) []*Func { return a.Funcs }, funcFits)
	consts, _ := newest(releases, func(a *API) []*Const { return a.Consts }, noteEarlierValue)

	since := firstSeen(releases)
	for _, f := range funcs {
		f.Since = since[f.GoName()]
	}

	api := &API{Release: releases[len(releases)-1].Release, Types: types, Consts: consts, Funcs: funcs}
	return api, errors.Join(typeErr, funcErr, checkNames(api), checkHidden(lib, releases))
}

// noteEarlierValue accepts any change to a constant, since masks and counts grow with each release
// and no layout depends on them. It records the latest change for the constant's comment.
func noteEarlierValue(older, newer *Const) bool {
	if newer.Earlier == nil && older.Value.ExactString() != newer.Value.ExactString() {
		newer.Earlier = older
	}
	return true
}

// firstSeen finds the release that introduced each function. The history header
// is more exact, since it covers releases that are not pinned, but it is wrong about
// a few functions. It is believed unless a pinned release since then lacks the function.
func firstSeen(releases []*API) map[string]Version {
	since := map[string]Version{}
	var previous Version
	for _, r := range releases {
		for _, f := range r.Funcs {
			switch _, seen := since[f.GoName()]; {
			case seen:
			case f.Since > previous:
				since[f.GoName()] = f.Since
			default:
				since[f.GoName()] = r.Release
			}
		}
		previous = r.Release
	}
	return since
}

type declaration interface {
	decl() *Decl
	GoName() string
}

// split sets Major on each declaration that, in the last release of one major
// version, does not fit the one of the same name in the first release of the next.
func split[D declaration](releases []*API, list func(*API) []D, fits func(older, newer D) bool) {
	changed := map[string]bool{}
	for i := 1; i < len(releases); i++ {
		before, after := releases[i-1], releases[i]
		if before.Release.Major() == after.Release.Major() {
			continue
		}
		for _, older := range list(before) {
			for _, newer := range list(after) {
				if older.decl().Name == newer.decl().Name && !fits(older, newer) {
					changed[older.decl().Name] = true
				}
			}
		}
	}
	for _, r := range releases {
		for _, d := range list(r) {
			if changed[d.decl().Name] {
				d.decl().Major = r.Release.Major()
			}
		}
	}
}

// newest returns the newest form of each declaration.
func newest[D declaration](releases []*API, list func(*API) []D, fits func(older, newer D) bool) ([]D, error) {
	var (
		kept   []D
		byName = map[string]D{}
		errs   []error
	)
	for _, r := range slices.Backward(releases) {
		for _, d := range list(r) {
			switch newer, ok := byName[d.GoName()]; {
			case !ok || newer.decl().Release == r.Release: // checkNames reports a clash
				kept = append(kept, d)
				byName[d.GoName()] = d
			case !fits(d, newer):
				errs = append(errs, fmt.Errorf("%s differs between %s %s and %s", d.decl().C, d.decl().Owner.Product, r.Release, newer.decl().Release))
			}
		}
	}
	return kept, errors.Join(errs...)
}

// checkNames reports C names that became the same Go name.
func checkNames(api *API) error {
	var errs []error
	taken := map[string]string{}
	claim := func(d declaration) {
		if other, ok := taken[d.GoName()]; ok {
			errs = append(errs, fmt.Errorf("%s and %s are both %s: rename one in the catalogue", other, d.decl().C, d.GoName()))
		}
		taken[d.GoName()] = d.decl().C
	}
	for _, t := range api.Types {
		claim(t)
	}
	for _, c := range api.Consts {
		claim(c)
	}
	for _, f := range api.Funcs {
		claim(f)
	}
	return errors.Join(errs...)
}
