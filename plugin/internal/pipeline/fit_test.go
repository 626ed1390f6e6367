package pipeline

import (
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func init() {
	anything := service.NewConfigSpec().Field(service.NewAnyField(""))
	service.MustRegisterInput("dlc_kafka", anything, nil)
	service.MustRegisterInput("postgres_cdc", anything, nil)
	service.MustRegisterBatchOutput(OutputName, service.NewConfigSpec().Field(service.NewBatchPolicyField("batching")), nil)
}

// shorthand reads a pipeline in which ICE stands for the output's field.
func shorthand(t *testing.T, yaml string) *Pipeline {
	p, err := walk([]byte(strings.NewReplacer(
		"ICE", OutputName+": {}", "OURS", "input: {dlc_kafka: {}}\n", "FILE", "input: {file: {paths: [a]}}\n", "; ", "\n").Replace(yaml)))
	require.NoError(t, err, yaml)
	return p
}

func TestAnOutputFitsOnlyWhereItsTableWouldBeRight(t *testing.T) {
	upserts, rejects, both := Needs{Upserts: true, Arrival: true}, Needs{Rejects: true}, Needs{Upserts: true, Arrival: true, Rejects: true}
	const threads, archive, web = "pipeline: {processors: [noop: {}]}; ", "processors: [archive: {format: lines}]", "{http_client: {url: x}}"
	for _, c := range []struct {
		yaml  string
		needs Needs
		want  error
	}{
		{"FILE" + threads + "output: {ICE}", upserts, ErrThreads},
		{"FILE" + threads + "output: {ICE}", Needs{Upserts: true}, nil},
		{"OURS" + threads + "output: {ICE}", upserts, nil},
		{"OURS" + threads + "output: {ICE}; input_resources: [{label: unused, stdin: {}}]", upserts, nil},
		{"OURSbuffer: {memory: {}}; output: {ICE}", Needs{}, ErrBuffer},
		{"OURSbuffer: {none: {}}; output: {ICE}", Needs{}, nil},
		{"FILEbuffer: {memory: {}}; output: {ICE}", upserts, nil},
		{"OURSpipeline: {" + archive + "}; output: {ICE}", Needs{}, errArchive},
		{"OURSoutput: {dlc_iceberg: {batching: {" + archive + "}}}", Needs{}, errArchive},
		{"OURSpipeline: {processors: [branch: {" + archive + "}]}; output: {ICE}", Needs{}, nil},
		{"OURSoutput: {broker: {outputs: [{ICE}, {drop: {}, " + archive + "}]}}", Needs{}, nil},
		{"OURSoutput: {broker: {pattern: round_robin, outputs: [{ICE}, {ICE}]}}", Needs{}, errShared},
		{"FILEoutput: {broker: {pattern: greedy, copies: 2, outputs: [{ICE}]}}", upserts, errShared},
		{"FILEoutput: {broker: {pattern: greedy, copies: 2, outputs: [{ICE}]}}", Needs{}, nil},
		{"FILEoutput: {broker: {pattern: fan_out_fail_fast, outputs: [{ICE}, " + web + "]}}", upserts, errFailFast},
		{"OURSoutput: {broker: {outputs: [{resource: a}, {resource: a}]}}; output_resources: [{label: a, ICE}]", Needs{}, errTwoWays},
		{"input: {postgres_cdc: {}}; output: {ICE}", upserts, errToast},
		{"input: {postgres_cdc: {unchanged_toast_value: x}}; output: {ICE}", upserts, nil},
		{"FILEpipeline: {" + archive + "}; output: {ICE}", Needs{}, nil},
		{"FILEpipeline: {threads: 1, " + archive + "}; output: {ICE}", upserts, errArchive},
		{"FILE" + threads + "output: {ICE, " + archive + "}", Needs{}, errArchive},
		{"FILEoutput: {ICE, processors: [group_by_value: {value: x}]}", upserts, errGroups},
		{"OURSoutput: {ICE, processors: [group_by_value: {value: x}]}", upserts, nil},
		{"OURSoutput: {retry: {output: {switch: {cases: [{output: {ICE}}, {output: " + web + "}]}}}}", Needs{}, errResent},
		{"OURSoutput: {retry: {output: {switch: {retry_until_success: true, cases: [{output: {ICE}}, {output: " + web + "}]}}}}", Needs{}, nil},
		{"OURSoutput: {switch: {cases: [{check: 'this.s == 1', output: {ICE}}, {output: {ICE}}]}}", upserts, errSplitKeys},
		{"OURSoutput: {switch: {cases: [{check: '@operation == \"delete\"', output: {ICE}}, {output: {ICE}}]}}", upserts, errSplitKeys},
		{"OURSoutput: {switch: {cases: [{check: 'this.s == 1', output: {ICE}}, {output: {ICE}}]}}", Needs{Upserts: true}, nil},
		{"OURSoutput: {switch: {cases: [{check: 'this.s == 1', output: {ICE}}, {output: {dlc_iceberg: {table: b}}}]}}", upserts, nil},
		{"OURSoutput: {switch: {cases: [{check: '@table.has_prefix(\"a\") || meta(\"database\") == \"b\"', output: {ICE}}, {output: {ICE}}]}}", upserts, nil},
		{"FILEoutput: {ICE}", rejects, ErrNoFallback},
		{"OURSoutput: {ICE}", rejects, nil},
		{"input: {http_server: {}}; output: {ICE}", rejects, nil},
		{"OURSoutput: {broker: {outputs: [{ICE}, {drop: {}}]}}", rejects, ErrNoFallback},
		{"FILEoutput: {fallback: [{ICE}]}", rejects, ErrNoFallback},
		{"FILEoutput: {fallback: [{fallback: [{drop: {}}, {ICE}]}, {drop: {}}]}", rejects, nil},
		{"FILEoutput: {fallback: [{resource: a}, {drop: {}}]}; output_resources: [{label: a, ICE}]", rejects, nil},
		{"FILEoutput: {resource: a}; output_resources: [{label: a, fallback: [{ICE}, {drop: {}}]}]", rejects, nil},
		{"FILEoutput: {drop_on: {error: true, output: {ICE}}}", rejects, nil},
		{"FILEoutput: {fallback: [{ICE}, " + web + "]}", rejects, nil},
		{"FILEoutput: {fallback: [{ICE}, " + web + "]}", both, errReturns},
		{"FILEoutput: {fallback: [{ICE}, {retry: {output: " + web + "}}]}", both, nil},
		{"OURSoutput: {retry: {output: {fallback: [{ICE}, " + web + "]}}}", rejects, errReturns},
	} {
		p := shorthand(t, c.yaml)
		require.Equal(t, c.want, p.Fit(p.IcebergOutputs()[0], c.needs), c.yaml)
	}
}

func TestRowsArePackedOnlyWhereNothingLooksInside(t *testing.T) {
	yes, no := true, false
	// Each pair is the answer with no wish, and with a wish to pack.
	for yaml, want := range map[string][2]bool{
		"output: {ICE}": {true, true},
		"output: {broker: {outputs: [{ICE}, {resource: a}]}}; output_resources: [{label: a, ICE}]": {true, true},
		"output: {stdout: {}}":                                                       {false, true},
		"output: {ICE, processors: [noop: {}]}":                                      {false, false},
		"pipeline: {processors: [noop: {}]}; output: {ICE}":                          {false, false},
		"output: {switch: {cases: [{output: {ICE}}]}}":                               {false, false},
		"output: {dlc_iceberg: {batching: {check: this.last}}}":                      {false, false},
		"output: {dlc_iceberg: {batching: {processors: [noop: {}]}}}":                {false, false},
		"output: {fallback: [{dlc_iceberg: {routes: [on_bad_row: reject]}}, {ICE}]}": {false, false},
	} {
		p := shorthand(t, "FILE"+yaml)
		require.Equal(t, want, [2]bool{p.Packs(nil), p.Packs(&yes)}, yaml)
		require.False(t, p.Packs(&no), yaml)
	}
	var unseen *Pipeline
	require.False(t, unseen.Packs(nil))
	require.True(t, unseen.Packs(&yes))
}

func TestWhichInputsMayEnd(t *testing.T) {
	for input, want := range map[string]bool{
		"file: {paths: [a]}":                             true,
		"generate: {count: 3, mapping: root = 1}":        true,
		"generate: {mapping: root = 1}":                  false,
		"http_server: {}":                                false,
		"broker: {inputs: [stdin: {}, dlc_kafka: {}]}":   false,
		"sequence: {inputs: [stdin: {}, dlc_kafka: {}]}": true,
	} {
		require.Equal(t, want, shorthand(t, "input: {"+input+"}; output: {ICE}").MayEnd(), input)
	}
}
