package mcpd

import "sync"

// A Kind says what a span stands for. [Kind.Meaning] describes each one.
type Kind string

// The kinds, by family. KindGeneric is always valid, and is what a span gets
// when its kind is not known.
const (
	KindAgentRun Kind = "agent_run"

	KindModelGeneration Kind = "model_generation"
	KindModelStep       Kind = "model_step"
	KindModelInference  Kind = "model_inference"
	KindModelChunk      Kind = "model_chunk"

	KindToolCall         Kind = "tool_call"
	KindClientToolCall   Kind = "client_tool_call"
	KindProviderToolCall Kind = "provider_tool_call"
	KindMCPToolCall      Kind = "mcp_tool_call"

	KindWorkflowRun             Kind = "workflow_run"
	KindWorkflowStep            Kind = "workflow_step"
	KindWorkflowConditional     Kind = "workflow_conditional"
	KindWorkflowConditionalEval Kind = "workflow_conditional_eval"
	KindWorkflowParallel        Kind = "workflow_parallel"
	KindWorkflowLoop            Kind = "workflow_loop"
	KindWorkflowSleep           Kind = "workflow_sleep"
	KindWorkflowWaitEvent       Kind = "workflow_wait_event"

	KindRetrieval          Kind = "retrieval"
	KindRAGIngestion       Kind = "rag_ingestion"
	KindRAGEmbedding       Kind = "rag_embedding"
	KindRAGVectorOperation Kind = "rag_vector_operation"
	KindRAGAction          Kind = "rag_action"
	KindMemoryOperation    Kind = "memory_operation"
	KindGraphAction        Kind = "graph_action"

	KindScorerRun    Kind = "scorer_run"
	KindScorerStep   Kind = "scorer_step"
	KindGuardrail    Kind = "guardrail"
	KindProcessorRun Kind = "processor_run"

	KindMapping         Kind = "mapping"
	KindSkillResolution Kind = "skill_resolution"
	KindWorkspaceAction Kind = "workspace_action"
	KindHTTPRequest     Kind = "http_request"
	KindGeneric         Kind = "generic"
)

// A Family is a group of related kinds.
type Family string

// The families.
const (
	FamilyAgent      Family = "agent"
	FamilyModel      Family = "model"
	FamilyTool       Family = "tool"
	FamilyWorkflow   Family = "workflow"
	FamilyRetrieval  Family = "retrieval"
	FamilyEvaluation Family = "evaluation"
	FamilyOther      Family = "other"
)

type kindInfo struct {
	kind    Kind
	family  Family
	meaning string
}

var kindTable = [...]kindInfo{
	{KindAgentRun, FamilyAgent, "One run of an agent, from its input to its answer"},
	{KindModelGeneration, FamilyModel, "A model's work from the first request to the final answer, tool loop included"},
	{KindModelStep, FamilyModel, "One turn of the tool loop: a round trip and the tools that it asked for"},
	{KindModelInference, FamilyModel, "One round trip to a provider and nothing else"},
	{KindModelChunk, FamilyModel, "The arrival of a piece of a streamed answer; an event"},
	{KindToolCall, FamilyTool, "A tool that the application ran"},
	{KindClientToolCall, FamilyTool, "A tool that the application's client ran, such as a browser"},
	{KindProviderToolCall, FamilyTool, "A tool that the provider ran, such as web search"},
	{KindMCPToolCall, FamilyTool, "A tool called on an MCP server"},
	{KindWorkflowRun, FamilyWorkflow, "One run of a fixed sequence of steps"},
	{KindWorkflowStep, FamilyWorkflow, "One step of a workflow"},
	{KindWorkflowConditional, FamilyWorkflow, "A choice between branches"},
	{KindWorkflowConditionalEval, FamilyWorkflow, "The test of one branch's condition"},
	{KindWorkflowParallel, FamilyWorkflow, "Branches that run at the same time"},
	{KindWorkflowLoop, FamilyWorkflow, "A loop with all its iterations"},
	{KindWorkflowSleep, FamilyWorkflow, "A deliberate pause"},
	{KindWorkflowWaitEvent, FamilyWorkflow, "A wait for something outside, such as an approval"},
	{KindRetrieval, FamilyRetrieval, "A search for context, from the query to the documents"},
	{KindRAGIngestion, FamilyRetrieval, "Loading documents into an index"},
	{KindRAGEmbedding, FamilyRetrieval, "One round trip to an embedding model"},
	{KindRAGVectorOperation, FamilyRetrieval, "A query or write on a vector store"},
	{KindRAGAction, FamilyRetrieval, "Work on documents, such as chunking or reranking"},
	{KindMemoryOperation, FamilyRetrieval, "A read or write of an agent's memory"},
	{KindGraphAction, FamilyRetrieval, "Building or walking a knowledge graph"},
	{KindScorerRun, FamilyEvaluation, "One scorer judging a run or a session"},
	{KindScorerStep, FamilyEvaluation, "One stage of a scorer"},
	{KindGuardrail, FamilyEvaluation, "A check that may block an input or an output"},
	{KindProcessorRun, FamilyEvaluation, "A processor that rewrites an input or an output"},
	{KindMapping, FamilyOther, "Reshaping data between two steps"},
	{KindSkillResolution, FamilyOther, "Choosing and loading an agent's skills"},
	{KindWorkspaceAction, FamilyOther, "An operation on files or a sandbox"},
	{KindHTTPRequest, FamilyOther, "An HTTP request, served or sent, that is not a model call"},
	{KindGeneric, FamilyOther, "Anything else"},
}

var kindsByName = sync.OnceValue(func() map[Kind]*kindInfo {
	m := make(map[Kind]*kindInfo, len(kindTable))
	for i := range kindTable {
		m[kindTable[i].kind] = &kindTable[i]
	}
	return m
})

// Kinds returns every kind, family by family.
func Kinds() []Kind {
	kinds := make([]Kind, len(kindTable))
	for i := range kindTable {
		kinds[i] = kindTable[i].kind
	}
	return kinds
}

// Valid reports whether k is one of [Kinds].
func (k Kind) Valid() bool { return kindsByName()[k] != nil }

// Family returns k's family, which is FamilyOther if k is not valid.
func (k Kind) Family() Family {
	if info := kindsByName()[k]; info != nil {
		return info.family
	}
	return FamilyOther
}

// Meaning says in one line what k stands for. It is empty if k is not valid.
func (k Kind) Meaning() string {
	if info := kindsByName()[k]; info != nil {
		return info.meaning
	}
	return ""
}

// Billing reports whether spans of this kind are billed in tokens.
func (k Kind) Billing() bool {
	return k == KindModelInference || k == KindModelStep || k == KindModelGeneration || k == KindRAGEmbedding
}
